"""The steps from labelled data to checked results, in order."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ParamSpec

from loadstone import fitting, notes, progress
from loadstone.analysis.by_view import context_of_views, view_table
from loadstone.analysis.cell_types import cell_type_column, tests_within_types
from loadstone.analysis.context import attempt
from loadstone.analysis.factors import factor_table
from loadstone.analysis.gradients import gradient_tables
from loadstone.analysis.grouping import with_named_groups, with_replicates
from loadstone.analysis.inputs import (
    dataset_of,
    gene_sets_of,
    input_paths,
    method_for,
    read_study,
    require_room,
    require_valid,
    sets_of_views,
)
from loadstone.analysis.links import link_tables
from loadstone.analysis.mixing import covariate_mixing
from loadstone.analysis.placement import cluster_at, mover_to
from loadstone.analysis.protection import adjustment, protection_tables, with_named_traits
from loadstone.analysis.qtl_covariates import covariate_table
from loadstone.analysis.record import input_record, run_record
from loadstone.analysis.result import Analysis
from loadstone.analysis.survival import outcomes_of
from loadstone.analysis.tables import fit_tables
from loadstone.analysis.verdict import verdict
from loadstone.checks.artefacts import Artefacts, find_artefacts
from loadstone.checks.belonging import belongs, own_agreement_lines
from loadstone.checks.diagnosis import Diagnosis, diagnose
from loadstone.checks.replication import USUAL_SPLITS, stability
from loadstone.dataset.views import Dataset
from loadstone.fitting.bridges import Bridges
from loadstone.options import BY_VIEW, Options, declared
from loadstone.projection import Projector
from loadstone.results import notes_table, set_aside_table

_Keywords = ParamSpec("_Keywords")


def run(options: Options) -> Analysis:
    """Read, preprocess, fit, check and grade. Loadstone's warnings are not raised, but kept in `findings`."""
    require_valid(options)
    move = mover_to(options.device)
    with notes.collected() as told, cluster_at(options.scheduler) as place:
        with progress.task("Reading"):
            gene_sets, study = gene_sets_of(options.gene_sets), read_study(options)
        require_room(study, options)
        with progress.task("Preprocessing"):
            dataset, steps = dataset_of(study, place, move, options)
            record = input_record(study, steps)
            del study  # and with it the values as they were read
            sets_by_view = sets_of_views(dataset, gene_sets)
            dataset = with_named_groups(dataset, options.groups)
            cell_types = cell_type_column(dataset, options.cell_types)
            outcomes = outcomes_of(dataset.traits, options.survival)
            method = method_for(dataset, steps, options)
            dataset = with_named_traits(dataset, options, method)
        sets_apart = options.rotation == "auto" and not method.is_sparse
        fit, artefacts, diagnosis = _diagnosed_fit(dataset, method, sets_apart)
        ungrouped, dataset = dataset, with_replicates(dataset, diagnosis.duplicated_samples, options.groups)
        if dataset is not ungrouped and fit.record.get("strength_rule") in ("auto", "cv"):  # folds parted them
            fit, artefacts, diagnosis = _diagnosed_fit(dataset, method, sets_apart)
        told += diagnosis.findings
        tables = context_of_views(fit, dataset, method, record)
        bridges = Bridges.of(fit, dataset) if fit.parts else None
        tables["views"] = view_table(fit, dataset, steps, bridges)
        # Last of the checks, since its two (p, q) results leave less memory for other work.
        is_auto = options.n_splits == "auto"
        lines = own_agreement_lines(diagnosis.scores, dataset, belongs(tables["views"])) if is_auto else None
        most = int(options.n_splits) if lines is None else USUAL_SPLITS
        resample = partial(stability, fit, dataset, most, method.seed, artefacts[0] if sets_apart else None, lines)
        halves = attempt("Resampling", resample) if most else None
        with progress.task("Testing traits and gene sets"):
            adjusted = adjustment(fit, dataset, diagnosis.scores)
            tables |= fit_tables(fit, dataset, replace(diagnosis, scores=adjusted.scores), halves)
            tables |= protection_tables(dataset, adjusted.scores, record)
            tables["covariates"] = covariate_table(fit, dataset, adjusted, diagnosis)
            tables |= link_tables(fit, dataset, tables, outcomes, sets_by_view, record)
            tables["factors"] = factor_table(fit, dataset, diagnosis, halves, artefacts, tables)
            tables["cell_type_associations"] = tests_within_types(dataset, cell_types, tables, outcomes, record)
            projector = Projector(views=steps, scorer=adjusted.scorer, bridges=bridges)
            embedding = adjusted.scores * projector.embedding_weights
            tables |= gradient_tables(tables, embedding, projector.embedding_noise)
            record["mixing"] = covariate_mixing(embedding, dataset.design) if record["single_cells"] else {}

    found = {note.kind for note in told if note.level == "finding"}  # which say what the fit's warnings did, and more
    told = [note for note in told if note.level != "warning" or note.kind not in found]
    record = run_record(fit, diagnosis, halves, options, told) | record
    tables |= {"notes": notes_table(told), "set_aside": set_aside_table(told)}
    analysis = Analysis(**tables, verdict=(), run=record, projector=projector, inputs=input_paths(options))
    return replace(analysis, verdict=verdict(analysis))


def _diagnosed_fit(
    dataset: Dataset, method: fitting.Method, sets_apart: bool
) -> tuple[fitting.Fit, list[Artefacts | None], Diagnosis]:
    with progress.task("Fitting"):
        fit = fitting.fit(dataset, method)
        views = zip(fit.apart(), dataset.views, strict=True)  # of which only an assay has measures of quality
        artefacts = [find_artefacts(own) if view.summaries else None for own, view in views]
        if sets_apart and (found := artefacts[0]):
            fit = found.set_apart(fit).oriented()
            fit = replace(fit, record=fit.record | {"artefacts_apart": len(found.purities)})
    with progress.task("Checking the residuals"):
        return fit, artefacts, diagnose(fit, dataset, method.seed)


def _with_keywords_of(options: Callable[_Keywords, Options]) -> Callable[_Keywords, Analysis]:
    def analyze(*arguments: _Keywords.args, **keywords: _Keywords.kwargs) -> Analysis:
        return run(options(*arguments, **keywords))

    flags = "".join(f"{name}\n    {flag.help}\n" for name, flag in declared(Options).items())
    data = (
        "data\n    A path, a DataFrame, an AnnData, `Profiles` or an array of any kind. It is not changed. Several "
        f"views are a dict of those, or a MuData. These options may then be dicts by view: {', '.join(BY_VIEW)}.\n"
    )
    signature = inspect.signature(options)
    plain = [
        each.replace(annotation=getattr(each.annotation, "__origin__", Any)) for each in signature.parameters.values()
    ]
    analyze.__doc__, analyze.__qualname__ = f"{run.__doc__}\n\nParameters\n----------\n{data}{flags}", "analyze"
    analyze.__signature__ = inspect.Signature(plain, return_annotation=Analysis)  # type: ignore[attr-defined]
    return analyze


analyze = _with_keywords_of(Options)
