"""The steps from labelled data to checked results, in order."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ParamSpec

from loadstone import fitting, memory, notes, progress
from loadstone.analysis.context import attempt, context_tables
from loadstone.analysis.factors import factor_table
from loadstone.analysis.grouping import with_named_groups, with_replicates
from loadstone.analysis.inputs import dataset_of, gene_sets_of, input_paths, method_of, read_profiles
from loadstone.analysis.links import link_tables
from loadstone.analysis.placement import cluster_at, mover_to
from loadstone.analysis.protection import adjustment, protection_tables, with_named_traits
from loadstone.analysis.qtl_covariates import covariate_table
from loadstone.analysis.record import run_record
from loadstone.analysis.result import Analysis
from loadstone.analysis.survival import outcomes_of
from loadstone.analysis.tables import fit_tables
from loadstone.analysis.verdict import verdict
from loadstone.checks.artefacts import Artefacts, find_artefacts
from loadstone.checks.diagnosis import Diagnosis, diagnose
from loadstone.checks.grades import agreement_lines
from loadstone.checks.replication import USUAL_SPLITS, stability
from loadstone.dataset.views import Dataset
from loadstone.options import Options, declared
from loadstone.preprocessing.recognition import MANY_FEATURES
from loadstone.projection import Projector
from loadstone.results import notes_table, set_aside_table

_Keywords = ParamSpec("_Keywords")


def run(options: Options) -> Analysis:
    """Read, preprocess, fit, check and grade. Loadstone's warnings are not raised, but kept in `findings`."""
    method, move = method_of(options), mover_to(options.device)
    with notes.collected() as told, cluster_at(options.scheduler) as place:
        with progress.task("Reading"):
            gene_sets, profiles = gene_sets_of(options.gene_sets), read_profiles(options)
        # The fit checks again once it has chosen the number of factors.
        (n, p), q = profiles.values.shape, 1 if options.n_factors == "auto" else int(options.n_factors)
        memory.require_room_for_results(n, min(p, options.top or p), min(q, n, p), method.shrinks)
        with progress.task("Preprocessing"):
            dataset, preprocessing = dataset_of(place(profiles.values), move, profiles, gene_sets, options)
            dataset = with_named_groups(dataset, options.groups)
            outcomes = outcomes_of(dataset.traits, options.survival)
            dataset, controls = with_named_traits(dataset, options, method)
        # A test beside hidden covariates gives every sample the same weight, so there a noisy one is worth a factor.
        if (
            options.sample_noise == "auto"
            and dataset.matrix.shape[1] >= MANY_FEATURES
            and not dataset.design.n_protected
        ):
            method = replace(method, sample_noise="estimate")
        sets_apart = options.rotation == "auto" and not method.is_sparse
        fit, artefacts, diagnosis = _diagnosed_fit(dataset, method, sets_apart)
        ungrouped, dataset = dataset, with_replicates(dataset, diagnosis.duplicated_samples, options.groups)
        if dataset is not ungrouped and fit.record.get("strength_rule") in ("auto", "cv"):  # folds parted them
            fit, artefacts, diagnosis = _diagnosed_fit(dataset, method, sets_apart)
        told += diagnosis.findings
        record: dict[str, Any] = {"transform": preprocessing.transform}
        tables = context_tables(fit, dataset, method, record)
        # Last of the checks, since its two (p, q) results leave less memory for other work.
        lines = agreement_lines(diagnosis.scores, dataset.design) if options.n_splits == "auto" else None
        most = int(options.n_splits) if lines is None else USUAL_SPLITS
        resample = partial(stability, fit, dataset, most, method.seed, artefacts if sets_apart else None, lines)
        halves = attempt("Resampling", resample) if most else None
        with progress.task("Testing traits and gene sets"):
            adjusted = adjustment(fit, dataset, diagnosis.scores, controls)
            tables |= fit_tables(fit, dataset, replace(diagnosis, scores=adjusted.scores), halves)
            tables |= protection_tables(dataset, adjusted.scores, controls, record)
            tables["covariates"] = covariate_table(fit, dataset, adjusted, diagnosis)
            tables |= link_tables(fit, dataset, tables, outcomes, gene_sets, record)
            tables["factors"] = factor_table(fit, dataset, diagnosis, halves, artefacts, tables)

    found = {note.kind for note in told if note.level == "finding"}  # which say what the fit's warnings did, and more
    told = [note for note in told if note.level != "warning" or note.kind not in found]
    record = run_record(fit, diagnosis, halves, profiles, options, told) | record
    projector = Projector(preprocessing=preprocessing, scorer=adjusted.scorer)
    tables |= {"notes": notes_table(told), "set_aside": set_aside_table(told)}
    analysis = Analysis(**tables, verdict=(), run=record, projector=projector, inputs=input_paths(options))
    return replace(analysis, verdict=verdict(analysis))


def _diagnosed_fit(
    dataset: Dataset, method: fitting.Method, sets_apart: bool
) -> tuple[fitting.Fit, Artefacts | None, Diagnosis]:
    with progress.task("Fitting"):
        fit = fitting.fit(dataset, method)
        artefacts = find_artefacts(fit) if dataset.view.summaries else None  # only an assay has measures of quality
        if artefacts and sets_apart:
            fit = artefacts.set_apart(fit).oriented()
            fit = replace(fit, record=fit.record | {"artefacts_apart": len(artefacts.purities)})
    with progress.task("Checking the residuals"):
        return fit, artefacts, diagnose(fit, dataset, method.seed)


def _with_keywords_of(options: Callable[_Keywords, Options]) -> Callable[_Keywords, Analysis]:
    def analyze(*arguments: _Keywords.args, **keywords: _Keywords.kwargs) -> Analysis:
        return run(options(*arguments, **keywords))

    flags = "".join(f"{name}\n    {flag.help}\n" for name, flag in declared(Options).items())
    data = "data\n    A path, a DataFrame, an AnnData, `Profiles` or an array of any kind. It is not changed.\n"
    signature = inspect.signature(options)
    plain = [
        each.replace(annotation=getattr(each.annotation, "__origin__", Any)) for each in signature.parameters.values()
    ]
    analyze.__doc__, analyze.__qualname__ = f"{run.__doc__}\n\nParameters\n----------\n{data}{flags}", "analyze"
    analyze.__signature__ = inspect.Signature(plain, return_annotation=Analysis)  # type: ignore[attr-defined]
    return analyze


analyze = _with_keywords_of(Options)
