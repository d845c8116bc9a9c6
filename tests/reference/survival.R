# Makes survival.tsv, a made-up study, and survival_tests.tsv, R's score tests of it. Run it in this folder.
# R 4.2.2, survival 3.5-3.
library(survival)
set.seed(1)
n <- 90
study <- data.frame(
  litter = rep(1:30, each = 3), age = round(rnorm(n, 60, 10)), site = sample(c("a", "b", "c"), n, TRUE),
  F1 = round(rnorm(n), 3), F2 = round(rexp(n), 3)
)
death <- rexp(n, exp(0.7 * study$F1 + (study$age - 60) / 15 + rnorm(30)[study$litter]))
end <- rexp(n, 0.5)
study$time <- round(pmin(death, end), 6)
study$tied <- ceiling(study$time * 4)
study$event <- as.integer(death <= end)
study$time[c(5, 40)] <- NA
study$event[77] <- NA
write.table(study, "survival.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

rows <- list()
for (time in c("time", "tied")) for (factor in c("F1", "F2")) {
  y <- Surv(study[[time]], study$event)
  x <- study[[factor]]
  null <- coxph(y ~ age + site, study, control = coxph.control(eps = 1e-11))
  adjusted <- coxph(y ~ age + site + x, study, init = c(coef(null), 0), iter.max = 0)
  statistics <- c(plain = coxph(y ~ x)$score, covariates = adjusted$score, litters = coxph(y ~ x, study, cluster = litter)$rscore)
  rows[[length(rows) + 1]] <- data.frame(model = names(statistics), time, factor, p = pchisq(statistics, 1, lower.tail = FALSE))
}
write.table(do.call(rbind, rows), "survival_tests.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
