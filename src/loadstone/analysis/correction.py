"""Which factors a corrected matrix is to lose, and what to say of that."""

from typing import Any

import pandas as pd

from loadstone import notes
from loadstone.analysis.protection import absorbing_factors
from loadstone.errors import InputError, examples, listed
from loadstone.results import Results


def factors_to_remove(factors: pd.DataFrame, remove: Any) -> list[str]:
    """Return the names of the rows of `Results.factors` that the option asks for."""
    words = remove.split(",") if isinstance(remove, str) else remove if pd.api.types.is_list_like(remove) else [remove]
    kinds = {"all": factors.index, "technical": factors.index[factors["grade"] == "technical"], "none": []}
    known = kinds | {name.lower(): [name] for name in factors.index}
    if unknown := [repr(word) for word in words if str(word).strip().lower() not in known]:
        raise InputError(
            f"Cannot remove {examples(unknown)}. Give all, technical, none, or names of the model's factors: "
            f"{examples(factors.index, 10) or 'it has none'}."
        )
    chosen = {name for word in words for name in known[str(word).strip().lower()]}
    return [name for name in factors.index if name in chosen]


def what_is_removed(results: Results, removed: list[str]) -> str:
    """Return a phrase such as "without F1, F2 and batch"."""
    gone, kept = [*removed, *results.run["covariates"]], [] if results.protected is None else list(results.protected)
    phrase = f"without {listed(gone)}" if gone else "with nothing removed, for want of such a factor or a covariate"
    return f"{phrase}. The effects of {listed(kept)} beyond the factors are left in" if kept and removed else phrase


def warn_of_traits(results: Results, removed: list[str]) -> None:
    """Name the traits whose effects go with the factors that are removed."""
    for trait, figures in results.run.get("protected", {}).items():
        if linked := [name for name in absorbing_factors(figures) if name in removed]:
            others = ",".join(name for name in removed if name not in linked) or "none"
            notes.warn(
                "removed trait",
                f"Much of what differs with {trait} goes with {listed(linked, len(linked))}, and is removed too. If "
                f"that is the trait's own work and not a batch's, give --remove {others} (remove= in Python).",
            )
    traits = [name for name in results.factors.loc[removed, "best_trait"].unique() if name]
    if traits and results.protected is None:
        text = f"The factors that were removed go with {listed(traits)}, whose effects are lost with them."
        notes.warn("removed trait", f"{text} To keep a trait's effects, fit with --protect.")
