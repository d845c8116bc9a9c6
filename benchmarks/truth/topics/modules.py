"""Small groups of features, which are a factor or a module."""

from functools import partial

import pandas as pd

from benchmarks.truth.measures import correlations
from benchmarks.truth.rows import Outcome, Row, Study

_FIRST = 5  # modules, which the findings name
_NEIGHBOURS = 1_000_000  # bases


def _trait(name: str, study: Study) -> Outcome:
    analysis = study.analysis()
    scores = pd.concat([analysis.scores, analysis.module_scores.iloc[:, :_FIRST]], axis=1)
    found = correlations(scores, analysis.traits[name])
    return found.max() >= 0.7, f"{found.idxmax()}, r = {found.max():.2f}"


def _among_first(names: set[str], first: int, study: Study) -> Outcome:
    modules = study.analysis().modules
    own = [k for k, members in enumerate(modules["features"]) if names <= set(members)]
    return bool(own) and own[0] < first, f"M{own[0] + 1} of {len(modules)}" if own else "no such module"


def _neighbours(study: Study) -> Outcome:
    analysis = study.analysis()
    starts = pd.read_csv(study.files()["data"], sep="\t", usecols=[1, 3], index_col=1).iloc[:, 0]
    pairs = analysis.residual_pairs.head(20)
    near = abs(starts[pairs["feature_a"]].to_numpy() - starts[pairs["feature_b"]].to_numpy()) < _NEIGHBOURS
    return near.mean() > 0.5, f"{near.sum()} of the {len(pairs)} strongest pairs are within 1 Mb"


ROWS = [
    Row("all", "Sex", partial(_trait, "sex")),
    Row("pickrell", "Sex", partial(_trait, "gender")),
    Row("gender", "Sex", partial(_trait, "sex")),
    Row("flu", "Xist and the Y genes", partial(_among_first, {"Xist", "Ddx3y", "Eif2s3y", "Kdm5d", "Uty"}, 3)),
    Row("geuvadis_chr22", "Clusters of neighbouring genes", _neighbours),
    Row(
        "rare_gene_modules",
        "The Y genes come before stray reads",
        partial(_among_first, {"DDX3Y", "EIF1AY", "KDM5D", "RPS4Y1", "UTY"}, 1),
    ),
]
