"""The labelled tables of one analysis: all that the report, the plots and the result files are made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pandas import DataFrame

from loadstone.notes import SET_ASIDE, Note


@dataclass(frozen=True, slots=True)
class Table:
    """How one table of `Results` is saved. A new table needs a default, for the models that were saved before it."""

    axis: Literal["sample", "feature"] | None = None  # whose ids are its index; those are stored once
    by_factor: bool = False  # whether its columns are the factors, so that it is stored as a plain array
    file: bool | Callable[[Any], DataFrame | None] = False  # whether NAME.tsv is written, or what to write there
    since: int = 1  # the first version of model.npz that has it


def _modules(results: "Results") -> DataFrame:
    return results.modules.drop(columns="positions").assign(features=list(map(", ".join, results.modules["features"])))


def _covariates(results: "Results") -> DataFrame | None:
    """As tensorQTL reads them, with the samples in columns."""
    return None if results.covariates is None else results.covariates.T.rename_axis("covariate")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Results:
    """Plain tables about n samples, p features and q factors, named F1 to Fq. q may be 0.

    The p features are those that preprocessing kept. Their ids may repeat, so tables of features line up by
    position. Loadings and variances are on the analysed scale, which ``run["scale"]`` names. A value that was
    not measured is NaN, or empty text, and a table that does not apply is None. docs/outputs.md has the columns.
    """

    loadings: Annotated[DataFrame, Table("feature", by_factor=True, file=True)]
    scores: Annotated[DataFrame, Table("sample", by_factor=True, file=True)]
    factor_covariance: Annotated[DataFrame, Table(file=lambda r: r.factor_covariance if r.is_oblique else None)]
    factors: Annotated[DataFrame, Table(file=True)]
    features: Annotated[DataFrame, Table("feature", file=True)]
    samples: Annotated[DataFrame, Table("sample", file=lambda r: pd.concat([r.samples, r.quality], axis=1))]
    traits: Annotated[DataFrame, Table("sample")]  # the user's own columns
    feature_annotations: Annotated[DataFrame, Table("feature")]  # likewise
    quality: Annotated[DataFrame, Table("sample")]  # the measures that apply to these data
    standard_errors: Annotated[DataFrame | None, Table("feature", by_factor=True, file=True)] = None
    selection_frequency: Annotated[DataFrame | None, Table("feature", by_factor=True, file=True)] = None
    inclusion: Annotated[DataFrame | None, Table("feature", by_factor=True, file=True)] = None
    residual_pairs: Annotated[
        DataFrame, Table(file=lambda r: r.residual_pairs.drop(columns=["position_a", "position_b"]))
    ]
    modules: Annotated[DataFrame, Table(file=_modules)]
    module_scores: Annotated[DataFrame, Table("sample")]
    associations: Annotated[DataFrame, Table(file=True)]
    module_associations: Annotated[
        DataFrame, Table(file=lambda r: r.module_associations.rename(columns={"factor": "module"}))
    ]
    confounded_traits: Annotated[DataFrame, Table()]
    enrichment: Annotated[DataFrame, Table(file=lambda r: r.enrichment if r.run["enrichment"] else None)]
    spectrum: Annotated[DataFrame, Table()]  # eigenvalue and noise_line, by rank from 1
    rules: Annotated[DataFrame, Table()]  # n_factors and note, by method, "balanced" first
    path: Annotated[DataFrame | None, Table()] = None  # strength, sparsity, variance_explained and held_out_error
    detection: Annotated[DataFrame | None, Table()] = None  # level, share_seen and n_features, if there are gaps
    pca: Annotated[DataFrame, Table("feature")]  # pca_diagonal and factor_diagonal
    # Standardised values of at most 300 samples on each factor's top 20 features, labelled by position.
    top_profiles: Annotated[DataFrame, Table()]
    notes: Annotated[DataFrame, Table(since=2)]  # the fields of each `Note` that the run told, in order
    set_aside: Annotated[DataFrame | None, Table(file=True, since=2)] = None  # kind, id and reason
    # The known covariates as numbers, and the factors that are safe to adjust for.
    covariates: Annotated[DataFrame | None, Table("sample", file=_covariates, since=2)] = None
    protected: Annotated[DataFrame | None, Table(since=2)] = None  # each factor's share that goes with each such trait
    p_values: Annotated[DataFrame | None, Table(since=2)] = None  # of those traits: trait, stage, up_to and count
    views: Annotated[DataFrame | None, Table(file=True, since=2)] = None
    # Factors that are curves of each other, and where each sample is along those.
    gradients: Annotated[DataFrame | None, Table(file=True, since=2)] = None
    gradient_scores: Annotated[DataFrame | None, Table("sample", file=True, since=2)] = None
    cell_type_associations: Annotated[DataFrame | None, Table(file=True, since=2)] = None  # within each, over donors
    verdict: tuple[str, ...]  # a few plain sentences
    run: dict[str, Any]  # the contents of run.json

    @property
    def n_factors(self) -> int:
        """The number of factors, q."""
        return len(self.factors)

    @property
    def n_processes(self) -> int:
        """The number of factors, if all those of one gradient count as one."""
        if self.gradients is None:
            return self.n_factors
        return int((self.factors["gradient"] == "").sum()) + len(self.gradients)

    @property
    def has_views(self) -> bool:
        """Whether there are several views."""
        return len(self.view_names) > 1

    @property
    def view_names(self) -> list[str]:
        """The names of the views. A model of version 1 has none."""
        return [] if self.views is None else self.views.index.tolist()

    @property
    def is_oblique(self) -> bool:
        """Whether the factors are correlated."""
        return not np.allclose(self.factor_covariance, np.eye(self.n_factors))

    @property
    def covariate_notes(self) -> list[str]:
        """How `covariates` differs from the scores."""
        return list(self.notes.loc[self.notes["kind"] == "covariates.tsv", "text"])

    @property
    def findings(self) -> DataFrame:
        """The kind and text of what the checks found, and then of the warnings, whose kind is "warning"."""
        found, warned = (self.notes[self.notes["level"] == level] for level in ("finding", "warning"))
        return pd.concat([found, warned.assign(kind="warning")], ignore_index=True)[["kind", "text"]]


def notes_table(notes: Iterable[Note]) -> DataFrame:
    """Return `Results.notes`."""
    names, told = [field.name for field in fields(Note)], (note for note in notes if note.kind != SET_ASIDE)
    return DataFrame([[getattr(note, name) for name in names] for note in told], columns=names)


def set_aside_table(notes: Iterable[Note]) -> DataFrame:
    """Return `Results.set_aside`: the samples and then the features, each in the order of the steps."""
    told = [note for note in notes if note.kind == SET_ASIDE]
    lists = [("sample", note.samples, note.text) for note in told]
    lists += [("feature", note.features, note.text) for note in told]
    counts = [len(ids) for _, ids, _ in lists]
    kinds, reasons = (np.repeat(np.array([each[k] for each in lists], dtype=object), counts) for k in (0, 2))
    return DataFrame(
        {"kind": kinds, "id": np.array([name for _, ids, _ in lists for name in ids], object), "reason": reasons}
    )
