"""The manual's R code runs, and finds planted effects. It needs limma and DESeq2, so pytest runs it only by name."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

PAGE = Path(__file__).parents[1] / "docs" / "recipes" / "from-r.md"
SAVE = """
genes <- rownames(counts)
write.csv(data.frame(limma = by_limma[genes, "P.Value"], deseq2 = by_deseq2[genes, "pvalue"]), "p.csv")
"""


def test_limma_and_deseq2_find_the_effects_and_not_a_batch_that_goes_with_them(tmp_path):
    rng, n, p = np.random.default_rng(0), 60, 500
    treated, batch, changed = np.arange(n) % 2, np.arange(n) % 3, np.arange(p) < 50
    unwanted = np.column_stack([treated + rng.normal(0, 0.5, n), rng.normal(size=n), batch == 1])
    logs = rng.normal(5, 1, p) + unwanted @ rng.normal(0, 0.3, (3, p))
    logs += np.outer(treated, changed * rng.choice([-0.6, 0.6], p))
    ids = [f"{k:03}" for k in range(n)]  # which R would take for numbers
    counts = pd.DataFrame(rng.poisson(rng.gamma(20, np.exp(logs) / 20)), ids).add_prefix("gene")
    counts.T.to_csv(tmp_path / "counts.tsv", sep="\t")
    sheet = {"sample": ids, "treatment": np.where(treated, "drug", "control"), "batch": batch}
    pd.DataFrame(sheet).to_csv(tmp_path / "samples.csv", index=False)

    (tmp_path / "recipe.R").write_text("".join(re.findall(r"^```r\n(.*?)^```", PAGE.read_text(), re.M | re.S)) + SAVE)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["Rscript", "recipe.R"], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    found = pd.read_csv(tmp_path / "p.csv", index_col=0) < 0.05
    assert (found[changed].mean() > 0.9).all()
    assert (found[~changed].mean() < 0.1).all()
