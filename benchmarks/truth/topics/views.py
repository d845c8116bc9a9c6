"""Several views of the same samples."""

from functools import partial

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.truth.rows import Outcome, Row, Study
from benchmarks.view_measures import best_aucs, read_views, recovery, right_entries, view_files


def _joint(study: Study) -> ls.Analysis:
    return study.once("views", lambda: ls.analyze(view_files(study.folder), samples=study.folder / "samples.tsv"))


def _planted(absent: float, least: float, study: Study) -> Outcome:
    views, truth = study.scenes["three_views"](7, absent=absent)
    found = ls.analyze(views, n_splits=0)
    right = right_entries(found.scores, found.views[found.factors.index].to_numpy(), truth, study.scenes["ACTIVE"])
    r = recovery(found.scores, truth)
    return abs(found.n_factors - 9) <= 1 and right >= 26 and r >= least, f"{found.n_factors} at {r:.2f}; {right} of 27"


def _unrelated(study: Study) -> Outcome:
    views, rng = read_views(study.folder), np.random.default_rng(0)
    found = ls.analyze({name: view.set_axis(rng.permutation(view.index)) for name, view in views.items()}, n_splits=0)
    shared = int(((found.views[found.factors.index] > 0.01).sum() > 1).sum())
    return shared == 0, f"{shared} of {found.n_factors} factors are shared"


def _noise(study: Study) -> Outcome:
    views, rng = study.scenes["three_views"](7)[0], np.random.default_rng(0)
    noise = {name: pd.DataFrame(rng.normal(size=X.shape), X.index, X.columns) for name, X in views.items()}
    return (q := ls.analyze(noise).n_factors) == 0, f"{q} factors"


def _separates(trait: str, least: float, study: Study) -> Outcome:
    auc = best_aucs(_joint(study).scores, _joint(study).traits[trait]).mean()
    return auc >= least, f"AUC {auc:.3f}"


def _cultures(study: Study) -> Outcome:
    found = _joint(study)
    aucs = pd.Series({k: best_aucs(found.scores[[k]], found.traits["culture"]).min() for k in found.scores})
    least = found.views[best := aucs.idxmax()].min()
    return aucs[best] >= 0.97 and least > 0.01, f"{best}, AUC {aucs[best]:.2f}, {least:.0%} or more of each view"


def _own_scale(study: Study) -> Outcome:
    found = _joint(study)
    own, lacking = found.factors.index[found.factors["views"] == "protein"], found.samples["protein:weight"].isna()
    spread = found.scores.loc[lacking, own].std().max()
    return spread < 1, f"their standard deviation there is at most {spread:.2f}"


def _both_assays(study: Study) -> Outcome:
    factors = study.analysis().factors
    shared = factors[(factors["views"] == "rna, protein") & (factors["grade"] == "reproducible")]
    return len(shared) >= 2, f"{len(shared)} shared and reproducible: {shared['top_features'].head(1).sum()}"


ROWS = [
    Row("three_views", "Nine factors, each in its own views", partial(_planted, 0, 0.95)),
    Row("three_views", "The same with a quarter of each view absent", partial(_planted, 0.25, 0.87)),
    Row("three_views", "No factor in three views of noise", _noise),
    Row("breast_tcga", "Views whose samples are shuffled share no factor", _unrelated),
    Row("breast_tcga", "Each subtype has a factor (mean AUC 0.96)", partial(_separates, "subtype", 0.96)),
    Row("breast_tcga", "The proteins' own factors are quiet in samples without proteins", _own_scale),
    Row("cll", "IGHV status has a factor (AUC 0.85)", partial(_separates, "IGHV", 0.85)),
    Row("nutrimouse", "Genotype has a factor (AUC 0.97)", partial(_separates, "genotype", 0.97)),
    Row("scmt", "One factor tells the cultures apart, in all four views", _cultures),
    Row("cite_malt", "RNA and antibodies share factors, with no option", _both_assays),
]
