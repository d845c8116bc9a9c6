"""From the options to a dataset and a method, with all that can be refused before the fit."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loadstone import memory, notes
from loadstone.analysis.annotations import chosen_columns, plain, with_categories, with_coded_groups
from loadstone.dataset.design import Design
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, counted, examples, is_number, listed, require_choice, require_count
from loadstone.fitting import Method
from loadstone.fitting.joint import Joint
from loadstone.fitting.maximum_likelihood import MaximumLikelihood
from loadstone.fitting.penalized import Penalized
from loadstone.matrix import Matrix
from loadstone.matrix.products import ROWS
from loadstone.meaning.gene_matching import match_gene_sets
from loadstone.model.rotation import ROTATIONS
from loadstone.options import Options, require_views
from loadstone.preprocessing.droplets import droplets_with_cells
from loadstone.preprocessing.empty_samples import FEWEST_SAMPLES, without_empty_samples
from loadstone.preprocessing.recognition import MANY_FEATURES
from loadstone.preprocessing.steps import TRANSFORMS, Preprocessing, prepare
from loadstone.preprocessing.survey import Survey, survey
from loadstone.priors import prior_named
from loadstone.reading.feature_names import display_names
from loadstone.reading.overlap import require_overlap
from loadstone.reading.profiles import Profiles
from loadstone.reading.read import read_gene_sets
from loadstone.reading.views import Study, read_views, source_paths

GeneSets = Mapping[str, Sequence[str]]


def require_valid(options: Options) -> None:
    """Check the options that need no data, for each view that any of them names."""
    for view in {None}.union(*options.by_view().values()):
        method_of(options.of_view(view))


def method_of(options: Options) -> Method:
    """Check one view's options, and return the method that they ask for."""
    require_choice("rotation", options.rotation, ("auto", *ROTATIONS, "none", None))
    require_choice("transform", options.transform, TRANSFORMS)
    require_choice("sample_noise", options.sample_noise, ("auto", "equal", "estimate"))
    if options.n_splits != "auto":
        require_count("The number of splits", options.n_splits, 0, '"auto" or ')
    if options.min_counts is not None:
        require_count("min_counts", options.min_counts, 0)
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
    sources = options.data, options.samples, options.features, options.gene_sets, controls_file(options.controls)
    return tuple(path for each in sources for path in source_paths(each))


def controls_file(controls: Any) -> Path | None:
    """Return the file that the option names, unless it lists the features itself."""
    if not isinstance(controls, str | os.PathLike):
        return None
    path = os.path.expanduser(controls)  # noqa: PTH111
    is_list = isinstance(controls, str) and "," in controls and not os.path.isfile(path)  # noqa: PTH113
    return None if is_list else Path(path)


def gene_sets_of(source: Any) -> GeneSets | None:
    """Return the sets in a GMT file, or those that were given as a mapping."""
    if isinstance(source, str | os.PathLike):
        return read_gene_sets(source)
    if source is not None and not isinstance(source, Mapping):
        raise InputError(f"gene_sets must be a GMT file or a dict of lists of genes, not a {type(source).__name__}.")
    return source


def read_study(options: Options) -> Study:
    """Read the views and their sheets, and settle the annotations' types."""
    study = read_views(
        options.data,
        samples=options.samples,
        features=options.features,
        samples_in=options.samples_in,
        layer=options.layer,
        sample_id_column=options.sample_id_column,
        feature_id_column=options.feature_id_column,
    )
    require_views(options.by_view(), study.views)
    for name, profiles in study.views.items():
        n, p = profiles.values.shape
        if n < FEWEST_SAMPLES or p < 2:
            holder = f"The view {name} holds" if study.label(name) else "The data hold"
            raise InputError(
                f"{holder} {counted(n, 'sample')} and {counted(p, 'feature')}, but factors need at least "
                f"{FEWEST_SAMPLES} samples and 2 features. If the table was read the wrong way round, set --samples-in."
            )
    require_overlap({name: profiles.sample_ids for name, profiles in study.views.items()})
    traits = with_categories(plain(study.samples), options.categorical)
    terms = chosen_columns(traits, options.covariates, "covariates")
    traits = with_coded_groups(traits, terms + chosen_columns(traits, options.protect, "protected traits"))
    return replace(study, samples=traits.rename_axis("sample"))


def require_room(study: Study, options: Options) -> None:
    """Refuse results that would not fit in memory. The fit checks again once it has chosen the number of factors."""
    sizes = ((len(profiles.feature_ids), options.of_view(name).top) for name, profiles in study.views.items())
    n, p = len(study.samples), sum(min(size, int(top or size)) for size, top in sizes)
    q = 1 if options.n_factors == "auto" else int(options.n_factors)
    memory.require_room_for_results(n, p, min(q, n, p), method_of(options.of_view(None)).shrinks)


def dataset_of(
    study: Study, place: Callable[[Any], Matrix], move: Callable[[Matrix], Matrix], options: Options
) -> tuple[Dataset, dict[str, Preprocessing]]:
    """Preprocess each view where `place` puts it, label what is left and `move` it to its device."""
    views, held, steps = [], {}, {}
    surveyed = _without_droplets(study, place, options)
    for name, (raw, ids, found) in surveyed.items():
        with notes.about(label := study.label(name)):
            view, held[name], steps[name] = _view_of(raw, ids, found, study.views[name], options.of_view(name), label)
            views.append(replace(view, matrix=move(view.matrix)))
    is_held = np.any([study.samples.index.isin(ids) for ids in held.values()], axis=0)
    traits = study.samples[is_held]
    if len(views) > 1:
        require_overlap(held)
        views = [replace(view, rows=traits.index.get_indexer(held[view.name])) for view in views]
        is_surveyed = np.any([study.samples.index.isin(ids) for _, ids, _ in surveyed.values()], axis=0)
        if len(lost := study.samples.index[is_surveyed & ~is_held]):
            notes.warn("step", f"Set aside {counted(len(lost), 'sample')} that no view holds: {examples(lost)}.")
            notes.set_aside("no view holds it", samples=lost)
    covariates = chosen_columns(traits, options.covariates, "covariates")
    design = Design.of(len(traits), traits[covariates] if covariates else None)
    return Dataset(tuple(views), design, traits.index, traits), steps


def _without_droplets(
    study: Study, place: Callable[[Any], Matrix], options: Options
) -> dict[str, tuple[Matrix, pd.Index, Survey]]:
    """Place and survey each view, without the samples that any of them shows to be empty droplets."""
    views, empty = {}, pd.Index([], dtype=object)
    for name, profiles in sorted(study.views.items(), key=lambda item: -len(item[1].feature_ids)):
        raw, ids = place(profiles.values), profiles.sample_ids.rename("sample")
        with notes.about(study.label(name)):
            found, is_left = survey(raw, profiles.feature_ids), ~ids.isin(empty)
            # Antibodies stick to empty droplets too, so those that the genes have shown decide.
            least = options.of_view(name).min_counts
            kept = is_left & (
                droplets_with_cells(raw, found, ids, least) if least is not None or is_left.all() else True
            )
            if kept.sum() < FEWEST_SAMPLES:
                raise InputError(f"Only {counted(int(kept.sum()), 'sample')} have counts enough. Lower --min-counts.")
        if not kept.all():
            empty, raw = empty.append(ids[is_left & ~kept]), raw.take(np.flatnonzero(kept), ROWS).cached()
            found = survey(raw, profiles.feature_ids)
        views[name] = raw, ids[kept], found
    return {name: views[name] for name in study.views}


def _view_of(
    raw: Matrix, ids: pd.Index, found: Survey, profiles: Profiles, options: Options, name: str
) -> tuple[View, pd.Index, Preprocessing]:
    """Preprocess `raw`, which holds some samples of `profiles`. Also return the ids of the samples that are left."""
    features = plain(profiles.feature_annotations).set_axis(profiles.feature_ids.rename("feature"))
    raw, rows, found = without_empty_samples(raw, ids, features.index, found, may_be_absent=bool(name))
    chosen: Any = {"transform": options.transform, "min_detected": options.min_detected}
    view, steps = prepare(raw, ids[rows], features, found, top=options.top and int(options.top), **chosen)
    view = replace(view, name=name, feature_names=display_names(view.annotations), is_binary=steps.is_binary)
    if name and view.is_binary:  # the share of ones is the biology: a cell's methylation, or a tumour's burden
        notes.remark("appearance", "The values are all 0 or 1, so filled values will be probabilities.")
        view = replace(view, quality={}, summaries=())
    return view, ids[rows], steps


def method_for(dataset: Dataset, views: Collection[str], options: Options) -> Method:
    """Return the method that the options ask for, now that the data are known."""
    own: dict[str, Any] = {}
    # A test beside hidden covariates gives every sample the same weight, so there a noisy one is worth a factor.
    is_tested = bool(chosen_columns(dataset.traits, options.protect, "protected traits"))
    for name, view in zip(views, dataset.views, strict=True):
        chosen = options.of_view(name)
        is_telling = view.matrix.shape[1] >= MANY_FEATURES and not (is_tested or (view.name and view.is_binary))
        noise = chosen.sample_noise if chosen.sample_noise != "auto" else "estimate" if is_telling else "equal"
        own[name] = {"sample_noise": noise, "missing": chosen.missing}
    method = replace(method_of(chosen), **own[name])
    if len(own) == 1:
        return method
    if options.penalty not in (None, "adaptive") or options.rotation != "auto":
        asked = f"the rotation {options.rotation!r}" if options.rotation != "auto" else f"penalty {options.penalty!r}"
        raise InputError(
            f"Several views cannot be fitted with {asked}. Their fit learns a sparse prior for each factor in each "
            "view, which also sets the rotation. Leave the option out, or fit one view at a time."
        )
    is_weighted = any(each["sample_noise"] == "estimate" for each in own.values())
    shared: Any = {name: getattr(method, name) for name in ("n_factors", "standardize", "seed")}
    return Joint(own_options=own, sample_noise="estimate" if is_weighted else "equal", **shared)


def sets_of_views(dataset: Dataset, gene_sets: GeneSets | None) -> dict[str, GeneSets]:
    """Return the sets under the name of each view whose features they name. Refuse sets that name those of none."""
    if gene_sets is None:
        return {}
    named, refusals = [], []
    for view in dataset.views:
        try:
            with notes.about(view.name):
                match_gene_sets(view.feature_ids, gene_sets, view.annotations)
            named.append(view.name)
        except InputError as error:
            refusals.append(error)
    if not named:
        raise refusals[0]
    if others := [view.name for view in dataset.views if view.name not in named]:
        notes.remark("reading", f"The gene sets are tested in {listed(named)}, and name too few of {listed(others)}.")
    return dict.fromkeys(named, gene_sets)
