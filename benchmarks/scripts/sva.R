# sva with its defaults, on each STEM.x (float64, a sample after another) and STEM.group. Writes STEM.sv and STEM.seconds.
suppressMessages(library(sva))
for (stem in commandArgs(trailingOnly = TRUE)) {
  group <- scan(paste0(stem, ".group"), quiet = TRUE)
  values <- paste0(stem, ".x")
  x <- matrix(readBin(values, "double", file.size(values) / 8), ncol = length(group))
  design <- cbind(1, group)
  set.seed(0)
  capture.output(times <- system.time(found <- sva(x, design, design[, 1, drop = FALSE])))
  writeBin(if (found$n.sv) as.vector(t(found$sv)) else double(), paste0(stem, ".sv"))
  cat(times[["elapsed"]], times[["user.self"]] + times[["sys.self"]], file = paste0(stem, ".seconds"))
}
