"""The options of `loadstone.analyze` and `loadstone fit`: each one's type, default, flag and help, in one place."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from loadstone.errors import InputError, listed

# These may be a dict by view, whose key None stands for all the other views. The command line takes VIEW=VALUE.
BY_VIEW = (
    *("features", "feature_id_column", "samples_in", "layer"),
    *("transform", "min_detected", "min_counts", "top", "sample_noise", "missing"),
)


@dataclass(frozen=True, slots=True)
class Flag:
    """How an option is described, and given on the command line."""

    metavar: str
    help: str
    parse: Callable[[str], Any] = str
    name: str | None = None  # if the flag is not the keyword with dashes


def _number_or_word(text: str) -> Any:
    """The library knows which words are allowed, and takes 5.0 and 1e+05, as R writes them, for whole numbers."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


@dataclass(frozen=True, eq=False)
class Options:
    """What to analyse, and how. The steps that use an option check it."""

    data: Any
    n_factors: Annotated[
        int | str, Flag("N|auto", "The number of factors, from 0. auto counts them.", _number_or_word, "--factors")
    ] = "auto"
    _: KW_ONLY
    rotation: Annotated[
        str | None,
        Flag("R", "varimax, quartimax, promax, oblimin, geomin or none. auto is varimax, or a sparse penalty's own."),
    ] = "auto"
    penalty: Annotated[
        str | None, Flag("P", "Such as ridge, lasso, elastic-net, mcp or adaptive. Else maximum likelihood.")
    ] = None
    strength: Annotated[
        float | str, Flag("S", "The penalty's strength: a number, auto, cv or bic.", _number_or_word)
    ] = "auto"
    standardize: Annotated[bool, Flag("", "Give each feature unit variance.", bool)] = True
    samples: Annotated[Any, Flag("SHEET", "The samples' traits, joined by id.", Path)] = None
    features: Annotated[Any, Flag("SHEET", "The features' names and annotations, joined by id.", Path)] = None
    sample_id_column: Annotated[str | None, Flag("COLUMN", "The sample sheet's ids, if several columns match.")] = None
    feature_id_column: Annotated[str | None, Flag("COLUMN", "The feature sheet's ids, likewise.")] = None
    samples_in: Annotated[str | None, Flag("rows|columns", "Where the samples are, if nothing shows it.")] = None
    transform: Annotated[
        str, Flag("T", "counts or intensities (normalise, then log), log, rank (inverse normal), logit, none or auto.")
    ] = "auto"
    min_detected: Annotated[
        float | None, Flag("SHARE", "Keep features that are detected in this share of the samples.", float)
    ] = None
    min_counts: Annotated[
        int | None,
        Flag("N", "Keep samples with so many counts. Else only empty droplets go; 0 keeps those too.", _number_or_word),
    ] = None
    top: Annotated[int | None, Flag("N", "Fit only so many features, those that vary most.", _number_or_word)] = None
    layer: Annotated[
        str | None, Flag("NAME", "An AnnData's layer, a worksheet, a 10x feature type, or a measure such as iBAQ.")
    ] = None
    covariates: Annotated[Any, Flag("A,B", "Traits whose effects are removed first.")] = None
    protect: Annotated[
        Any,
        Flag("A,B", "Traits to be tested, whose effects stay out of the factors: scores are hidden covariates."),
    ] = None
    controls: Annotated[
        Any, Flag("FILE", "Features that the protected traits leave alone: a file with one id a line, or a list.")
    ] = None
    categorical: Annotated[Any, Flag("A,B", "Traits whose numbers are categories.")] = None
    groups: Annotated[
        Any, Flag("auto|COLUMN|none", "Samples that are not independent. auto takes a column such as donor.")
    ] = "auto"
    cell_types: Annotated[
        Any, Flag("auto|COLUMN|none", "Also test the traits within each of these, over the groups. auto goes by name.")
    ] = "auto"
    survival: Annotated[
        Any, Flag("TIME,EVENT", "A censored outcome to test; may be repeated. In Python, a list of pairs.", list[str])
    ] = None
    sample_noise: Annotated[
        str, Flag("auto|equal|estimate", "Estimating gives noisy samples less weight. auto does from 200 features up.")
    ] = "auto"
    missing: Annotated[str, Flag("auto|random", "auto learns whether low values go missing more often.")] = "auto"
    gene_sets: Annotated[Any, Flag("GMT", "Gene sets to test: a file, or in Python a dict of lists.", Path)] = None
    n_splits: Annotated[
        int | str,
        Flag(
            "N|auto", "Splits into halves. auto makes 10 to 25, until the grades settle.", _number_or_word, "--splits"
        ),
    ] = "auto"
    random_state: Annotated[int, Flag("N", "Seeds every random choice.", _number_or_word, "--seed")] = 0
    device: Annotated[str, Flag("D", "cpu, or cuda to fit on a GPU with CuPy or PyTorch.")] = "cpu"
    scheduler: Annotated[str | None, Flag("URL", "A Dask scheduler, to fit on its workers.")] = None

    def by_view(self) -> dict[str, Mapping[Any, Any]]:
        """Return the options that were given as a dict by view."""
        return {name: value for name in BY_VIEW if isinstance(value := getattr(self, name), Mapping)}

    def of_view(self, view: str | None) -> "Options":
        """The options as they hold for one view."""
        own = {name: for_view(values, view, getattr(Options, name)) for name, values in self.by_view().items()}
        return replace(self, **own)


class Unnamed(str):
    """The name of a view that the user did not name."""

    @classmethod
    def of(cls, source: Any) -> "Unnamed":
        """Name a file by its stem, and anything else "data"."""
        name = Path(source).name if isinstance(source, str | os.PathLike) else ""
        return cls(re.sub(r"[:\\=,]", "_", Path(re.sub(r"(?i)\.(gz|bz2|xz|zst|zip)$", "", name)).stem) or "data")


def for_view(option: Any, view: str | None, default: Any = None) -> Any:
    """Return one view's value of an option that may be a dict by view."""
    return option.get(view, option.get(None, default)) if isinstance(option, Mapping) else option


def require_views(options: Mapping[str, Any], views: Collection[str]) -> None:
    """Refuse any of these options that is given for a view which there is not."""
    for name, option in options.items():
        if isinstance(option, Mapping) and (unknown := [repr(key) for key in option if key not in (None, *views)]):
            raise InputError(
                f"{name} is given for {listed(unknown)}, which is not among the views: {listed(list(map(str, views)))}."
            )


def declared(cls: type) -> dict[str, Any]:
    """Return what each field of a class is `Annotated` with, if anything."""
    hints = get_type_hints(cls, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}
