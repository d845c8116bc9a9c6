"""The small made-up files that the manual's examples name."""

import numpy as np
import pandas as pd
from anndata import AnnData
from pipeline.studies import cells, counts, logged
from scipy import sparse

N = 24


def write_example_files(folder):
    def write(table, name):
        table.T.rename_axis("id").to_csv(folder / name, sep="\t", float_format="%.6g")

    reads, scores, _ = counts(2 * N, 240)
    write(reads[:N], "counts.tsv")
    write(reads[N:], "new_counts.tsv")
    treatment = np.where(scores[:N, 0] > 0, "drug", "control")
    sheet = pd.DataFrame({"treatment": treatment, "batch": np.arange(N) % 2 + 1}, reads.index[:N])
    sheet.rename_axis("sample").to_csv(folder / "samples.csv")
    sets = (["set" + str(k), "", *reads.columns[k::8]] for k in range(8))
    (folder / "pathways.gmt").write_text("".join("\t".join(line) + "\n" for line in sets))

    for name, sizes, seed in (("cells", (90, 60, 0), 0), ("new_cells", (30, 20, 15), 1)):
        X, types = cells(sizes, 120, seed)
        donor = np.arange(len(X)) % 6
        sheet = {"cell_type": types, "donor": donor.astype(str), "condition": np.where(donor < 3, "ill", "well")}
        AnnData(sparse.csr_matrix(X), pd.DataFrame(sheet), pd.DataFrame(index=X.columns)).write_h5ad(
            folder / f"{name}.h5ad"
        )

    logs = logged(N, 80)[0]
    write(1 / (1 + 2 ** (8 - logs)), "betas.tsv")
    places = pd.DataFrame({"#chr": "chr1", "start": np.arange(80), "end": np.arange(80) + 1, "gene_id": logs.columns})
    places.join(logs.T, on="gene_id").to_csv(folder / "expression.bed.gz", sep="\t", index=False)
    proteins = (2 ** (logs + 15)).where(logs > 6, 0).T.add_prefix("LFQ intensity ")
    proteins.rename_axis("Protein IDs").to_csv(folder / "proteinGroups.txt", sep="\t", float_format="%.0f")
