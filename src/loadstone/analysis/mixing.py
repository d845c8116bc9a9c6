"""What is told of a covariate that was removed and still separates the cells."""

from collections.abc import Iterator

import numpy as np

from loadstone import notes
from loadstone.checks.mixing import differences, neighbours
from loadstone.dataset.design import Design
from loadstone.errors import listed
from loadstone.results import Results

_MIXED = 0.8


def covariate_mixing(embedding: np.ndarray, design: Design) -> dict[str, float]:
    """Return how much neighbours differ in each covariate, over how much any two cells do. Tell of a low ratio."""
    covariates, found = [each for each in design.coding.covariates if not each.is_protected], {}
    if not covariates or not embedding.any():
        return {}
    pairs = neighbours(embedding)
    for covariate, span in zip(covariates, design.coding.spans(), strict=True):
        seen, chance = differences(design.columns[:, span], bool(covariate.levels), *pairs)
        found[name := covariate.name] = ratio = round(seen / chance, 2) if chance else 1.0
        if ratio < _MIXED:
            how = (
                f"{seen:.0%} of a cell's neighbours are of another {name}, against {chance:.0%} if they were mixed"
                if covariate.levels
                else f"among neighbours it has {ratio:.0%} of its variance among all cells"
            )
            text = (
                f"{name} still separates the cells, though its mean effect was removed: {how}. Either each type of "
                "cell responds to it in its own way, or the types themselves differ with it. To mix them, run "
                "Harmony on the embedding."
            )
            notes.tell(notes.Note("unmixed covariate", text, "finding"))
    return found


def mixing_sentences(results: Results) -> Iterator[str]:
    """Name the covariates that the factors still hold."""
    if left := {name: ratio for name, ratio in results.run.get("mixing", {}).items() if ratio < _MIXED}:
        verb = "separates" if len(left) == 1 else "separate"
        yield (
            f"Though removed, {listed(list(left))} still {verb} the cells: neighbours are only "
            f"{listed([f'{ratio:.0%}' for ratio in left.values()])} as mixed as by chance."
        )
