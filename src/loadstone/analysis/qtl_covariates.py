"""The known covariates and the factors, as a program that tests every feature takes them."""

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.protection import Adjustment
from loadstone.checks.diagnosis import Diagnosis
from loadstone.dataset.views import Dataset
from loadstone.errors import listed
from loadstone.fitting import Fit
from loadstone.fitting.protection import shared_with_covariates
from loadstone.model.orientation import factor_names

# A factor with half of its information in so few features would take their own effects, such as an eQTL, for its own.
# Of a whole genome, one locus can hold more of them: a two-hundredth of the features, within these bounds.
_FEW_FEATURES, _FEW_SHARE = (5, 20), 0.005
_BROAD_SHARE = 1 / 30  # of a small panel; a factor with normal loadings on every feature has half in about a tenth


def covariate_table(fit: Fit, dataset: Dataset, adjusted: Adjustment, diagnosis: Diagnosis) -> pd.DataFrame:
    """Return `Results.covariates`, and say what it leaves out."""
    names, scores = np.array(factor_names(fit.n_factors), dtype=object), adjusted.scores
    known = [each for each in dataset.design.coding.covariates if not each.is_protected]
    if known and adjusted.effects:
        scores = scores + shared_with_covariates(fit, dataset.design, adjusted.effects)
        text = (
            f"The scores hold nothing of {listed([each.name for each in known])}, so beside them a test of a covariate "
            "gives false hits. For such a test use covariates.tsv, or fit again with --protect."
        )
        notes.remark("covariates.tsv", text)
    p = len(fit.loadings)
    is_local = diagnosis.carrying_features <= min(np.clip(_FEW_SHARE * p, *_FEW_FEATURES), _BROAD_SHARE * p)
    if local := list(np.delete(names, fit.emptied)[np.delete(is_local, fit.emptied)]):
        text = (
            f"covariates.tsv leaves out {listed(local)}, which rest{'s' * (len(local) == 1)} on a few features and "
            "would erase those features' own effects, such as eQTLs."
        )
        notes.remark("covariates.tsv", text)
    kept = np.setdiff1d(np.flatnonzero(~is_local), fit.emptied)  # a row of zeros would make the design singular
    factors = pd.DataFrame(scores[:, kept], dataset.sample_ids, names[kept])
    table = pd.concat([*(each.as_numbers(dataset.traits[each.name]) for each in known), factors], axis=1)
    labels: dict[str, None] = {}
    for label in table.columns[::-1]:  # a covariate may be called F1
        while label in labels:
            label += "_"
        labels[label] = None
    return table.set_axis(list(labels)[::-1], axis=1)
