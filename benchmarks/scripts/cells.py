"""The same for single cells, with scanpy's PCA: python cells.py H5AD Q FOLDER."""

import sys
from pathlib import Path

import pandas as pd
import scanpy as sc

path, q, out = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
cells = sc.read_h5ad(path)
sc.pp.normalize_total(cells)
sc.pp.log1p(cells)
sc.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
sc.pp.pca(cells, n_comps=q)
pd.DataFrame(cells.obsm["X_pca"], cells.obs_names).to_csv(out / "scores.tsv", sep="\t")
pd.DataFrame(cells.varm["PCs"], cells.var_names).to_csv(out / "loadings.tsv", sep="\t")
