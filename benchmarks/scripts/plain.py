"""What an analyst writes in place of `loadstone fit`: python plain.py MATRIX Q FOLDER."""

import sys
from pathlib import Path

import pandas as pd
from sklearn.decomposition import FactorAnalysis

matrix, q, out = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
table = pd.read_csv(matrix, sep="\t", index_col=0).T
model = FactorAnalysis(q, rotation="varimax", random_state=0)
pd.DataFrame(model.fit_transform(table), table.index).to_csv(out / "scores.tsv", sep="\t")
pd.DataFrame(model.components_.T, table.columns).to_csv(out / "loadings.tsv", sep="\t")
