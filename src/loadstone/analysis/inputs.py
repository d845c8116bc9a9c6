"""From the options to a dataset and a method, with all that can be refused before the fit."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loadstone import notes
from loadstone.analysis.annotations import chosen_columns, plain, with_categories, with_coded_groups
from loadstone.dataset.design import Design
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, is_number, require_choice, require_count
from loadstone.fitting import Method
from loadstone.fitting.maximum_likelihood import MaximumLikelihood
from loadstone.fitting.penalized import Penalized
from loadstone.matrix import Matrix
from loadstone.meaning.gene_matching import match_gene_sets
from loadstone.model.rotation import ROTATIONS
from loadstone.options import Options
from loadstone.preprocessing.empty_samples import FEWEST_SAMPLES, without_empty_samples
from loadstone.preprocessing.steps import TRANSFORMS, Preprocessing, prepare
from loadstone.priors import prior_named
from loadstone.reading.feature_names import display_names
from loadstone.reading.profiles import Profiles
from loadstone.reading.read import read, read_gene_sets

GeneSets = Mapping[str, Sequence[str]]


def method_of(options: Options) -> Method:
    """Check the options that need no data, and return the method that they ask for."""
    require_choice("rotation", options.rotation, ("auto", *ROTATIONS, "none", None))
    require_choice("transform", options.transform, TRANSFORMS)
    require_choice("sample_noise", options.sample_noise, ("auto", "equal", "estimate"))
    if options.n_splits != "auto":
        require_count("The number of splits", options.n_splits, 0, '"auto" or ')
    if options.top is not None:
        require_count("top", options.top, 2)
    if (share := options.min_detected) is not None and not (is_number(share) and 0 <= share <= 1):
        raise InputError(f"min_detected is a share of the samples, from 0 to 1, not {share!r}.")
    if options.scheduler is not None and options.device != "cpu":
        raise InputError("A fit runs on a device or on a cluster, not on both. Leave one of them out.")
    shared: Any = {"n_factors": options.n_factors, "standardize": options.standardize, "missing": options.missing}
    shared["sample_noise"] = "equal" if options.sample_noise == "auto" else options.sample_noise
    shared["seed"] = require_count("The seed", options.random_state, 0)
    if options.penalty is None or options.penalty == "none":
        if options.strength != "auto":
            raise InputError("A strength needs a penalty. Add one, such as --penalty lasso, or leave the strength out.")
        return MaximumLikelihood(rotation="varimax" if options.rotation == "auto" else options.rotation, **shared)
    prior = prior_named(options.penalty)
    if options.rotation not in ("auto", "none" if prior.sparse_share else "varimax"):
        raise InputError(
            f"The rotation {options.rotation!r} cannot go with a penalty: a sparse penalty sets the rotation, "
            "and ridge is reported after varimax. Leave one of them out."
        )
    return Penalized(prior=prior, strength=options.strength, **shared)


def input_paths(options: Options) -> tuple[Path, ...]:
    """Return the files among the things that an analysis reads."""
    sources = options.data, options.samples, options.features, options.gene_sets
    found = (source.source if isinstance(source, Profiles) else source for source in sources)
    return tuple(Path(each).expanduser().absolute() for each in found if isinstance(each, str | os.PathLike))


def gene_sets_of(source: Any) -> GeneSets | None:
    """Return the sets in a GMT file, or those that were given as a mapping."""
    if isinstance(source, str | os.PathLike):
        return read_gene_sets(source)
    if source is not None and not isinstance(source, Mapping):
        raise InputError(f"gene_sets must be a GMT file or a dict of lists of genes, not a {type(source).__name__}.")
    return source


def read_profiles(options: Options) -> Profiles:
    """Read the matrix and its sheets, and settle the annotations' types."""
    profiles = read(
        options.data,
        samples=options.samples,
        features=options.features,
        samples_in=options.samples_in,
        layer=options.layer,
        sample_id_column=options.sample_id_column,
        feature_id_column=options.feature_id_column,
    )
    n, p = profiles.values.shape
    if n < FEWEST_SAMPLES or p < 2:
        raise InputError(
            f"The data hold {counted(n, 'sample')} and {counted(p, 'feature')}, but factors need at least "
            f"{FEWEST_SAMPLES} samples and 2 features. If the table was read the wrong way round, set --samples-in."
        )
    for text in profiles.notes:  # they may have been read before
        notes.remark("reading", text)
    for note in profiles.set_aside:
        notes.tell(note)
    traits = with_categories(plain(profiles.sample_annotations), options.categorical)
    terms = chosen_columns(traits, options.covariates, "covariates")
    traits = with_coded_groups(traits, terms + chosen_columns(traits, options.protect, "protected traits"))
    return replace(profiles, sample_annotations=traits, feature_annotations=plain(profiles.feature_annotations))


def dataset_of(
    raw: Matrix, move: Callable[[Matrix], Matrix], profiles: Profiles, gene_sets: GeneSets | None, options: Options
) -> tuple[Dataset, Preprocessing]:
    """Preprocess `raw`, which holds the values of `profiles`, label what is left and `move` it to its device."""
    ids = profiles.sample_ids.rename("sample")
    features = profiles.feature_annotations.set_axis(profiles.feature_ids.rename("feature"))
    raw, rows, found = without_empty_samples(raw, ids, features.index)
    ids, traits = ids[rows], profiles.sample_annotations.set_axis(ids).iloc[rows]
    view, preprocessing = prepare(
        raw,
        ids,
        features,
        found,
        transform=options.transform,
        min_detected=options.min_detected,
        top=options.top and int(options.top),
    )
    if gene_sets is not None:
        match_gene_sets(view.feature_ids, gene_sets, view.annotations)  # refuses sets that name other genes
    covariates = chosen_columns(traits, options.covariates, "covariates")
    design = Design.of(len(ids), traits[covariates] if covariates else None)
    view = replace(view, matrix=move(view.matrix), feature_names=display_names(view.annotations))
    return Dataset((view,), design, ids, traits), preprocessing
