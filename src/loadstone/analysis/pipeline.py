"""The steps from labelled data to checked results, in order."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import pandas as pd

from loadstone import memory, progress
from loadstone.analysis.evidence import examine
from loadstone.analysis.factors import factor_table
from loadstone.analysis.meaning import interpret
from loadstone.analysis.options import Options
from loadstone.analysis.placement import cluster_at, mover_to
from loadstone.analysis.projection import Projector
from loadstone.analysis.record import python_call, run_record
from loadstone.analysis.result import Analysis
from loadstone.analysis.study import gene_sets_of, input_paths, prepare_study, read_profiles
from loadstone.analysis.tables import fit_tables
from loadstone.analysis.verdict import verdict
from loadstone.errors import LoadstoneWarning

_ALSO_DIAGNOSED = ("The unique variance of", "The fit stopped after")  # warnings that come back as findings


def analyze(
    data: Any,
    n_factors: int | str = "auto",
    *,
    rotation: str | None = "auto",
    penalty: str | None = None,
    strength: float | str = "auto",
    standardize: bool = True,
    samples: Any = None,
    features: Any = None,
    samples_in: str | None = None,
    transform: str = "auto",
    min_detected: float | None = None,
    top: int | None = None,
    layer: str | None = None,
    covariates: Any = None,
    categorical: Any = None,
    sample_noise: str = "auto",
    gene_sets: Any = None,
    n_splits: int = 25,
    random_state: int = 0,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Analysis:
    """Read, preprocess, fit, check and grade. Loadstone's warnings are not raised, but kept in `findings`.

    Parameters
    ----------
    data : a path, a DataFrame, an AnnData, `Profiles` or an array of any kind. It is not changed.
    n_factors : a number from 0, or "auto" for the default rule of `choose_n_factors`.
    rotation : as in `FactorAnalysis`. "auto" is varimax, unless a sparse penalty sets the rotation.
    penalty, strength : as in `PenalizedFactorAnalysis`. Without a penalty the fit is maximum likelihood.
    standardize : whether to give each feature unit variance.
    samples, features, samples_in, layer : as in `read`.
    transform : "counts" and "intensities" normalise each sample and take logarithms, "log" only takes logarithms,
        and "none" does neither. "auto" chooses by the look of the values.
    min_detected : the share of samples in which a feature must be detected. By default only raw values, and
        logarithms of which many sit at a floor, are filtered.
    top : fit only so many features, those that vary most.
    covariates : names of the sample traits whose effects are removed first.
    categorical : names of the sample traits that are categories, though they are coded as numbers.
    sample_noise : "equal", or "estimate" to give noisy samples less weight. "auto" estimates from 200 features up.
    gene_sets : a GMT file, or a dict of lists of genes.
    n_splits : how often to split the samples in halves, to measure replication. 0 skips that.
    random_state : seeds every random choice.
    device : "cpu", or "cuda" to fit on a GPU with CuPy or PyTorch.
    scheduler : the address of a Dask scheduler, to fit on its workers.
    """
    given = locals()
    keywords = {field.name: given[field.name] for field in fields(Options)}
    options, move = Options(**keywords), mover_to(device)

    with caught_warnings() as cautions, cluster_at(scheduler) as place:
        with progress.task("Reading"):
            sets = gene_sets_of(gene_sets)
            profiles = read_profiles(data, options)
        # The estimator checks again once it has chosen the number of factors.
        (n, p), q = profiles.values.shape, 1 if n_factors == "auto" else int(n_factors)
        memory.require_room_for_results(n, min(p, top or p), min(q, n, p), options.is_penalized)
        with progress.task("Preprocessing"):
            study = prepare_study(place(profiles.values), move, profiles, sets, options)
        with progress.task("Fitting"):
            noise = sample_noise if sample_noise != "auto" else "estimate" if study.is_wide else "equal"
            fit = options.estimator(noise).fit(study.data, covariates=study.covariates)
        evidence = examine(fit, study, options)
        with progress.task("Testing traits and gene sets"):
            tables = fit_tables(fit, study, evidence)
            meaning = interpret(fit, study, tables)
            factors = factor_table(fit, study, evidence, meaning, tables)
            run = run_record(fit, profiles, study, evidence, options)

    findings = [
        *((finding.kind, finding.text) for finding in evidence.diagnosis.findings),
        *(("skipped", text) for text in evidence.skipped),
        *(("warning", text) for text in cautions if not text.startswith(_ALSO_DIAGNOSED)),
    ]
    return Analysis(
        **tables,
        factors=factors,
        associations=meaning.associations,
        module_associations=meaning.module_associations,
        confounded_traits=meaning.confounded_traits,
        enrichment=meaning.enrichment,
        findings=pd.DataFrame(findings, columns=["kind", "text"]),
        verdict=verdict(factors, tables, meaning, study, was_chosen=n_factors == "auto"),
        run={"command": python_call(analyze, data, keywords), **run, "enrichment": meaning.enrichment_record},
        projector=Projector(preprocessing=study.prepared.preprocessing, scorer=fit.scorer_),
        inputs=input_paths(data, samples, features, gene_sets),
    )


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Give a list that receives the text of each distinct warning of Loadstone's. Others' warnings pass through."""
    texts: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", LoadstoneWarning)
        show = warnings.showwarning

        def keep(message: Any, category: type[Warning], *place: Any) -> None:
            if not issubclass(category, LoadstoneWarning):
                show(message, category, *place)
            elif str(message) not in texts:
                texts.append(str(message))

        warnings.showwarning = keep  # type: ignore[assignment]
        yield texts
