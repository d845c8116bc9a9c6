"""The results of an analysis, with what can be done with them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from loadstone.analysis.anndata_slots import annotate
from loadstone.analysis.correction import factors_to_remove, warn_of_traits
from loadstone.errors import InputError, counted
from loadstone.imputation import imputed
from loadstone.labelled_matrix import frames
from loadstone.projection import Projector
from loadstone.results import Results
from loadstone.saving.folder import MODEL, finish_interrupted
from loadstone.saving.outputs import write_folder
from loadstone.saving.storage import restore


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Analysis(Results):
    """The results of a run as DataFrames, and the model that scores new samples. `analyze` and `load` make one.

    A table that does not apply is None. One that is saved as NAME.tsv has the columns of that file.

    Attributes
    ----------
    verdict : tuple of str
        The outcome, in a few sentences.
    factors, features, samples, views : DataFrame
        A row for each.
    scores, loadings, factor_covariance : DataFrame
        (n, q), (p, q) and (q, q). Loadings are on the analysed scale.
    standard_errors, selection_frequency, inclusion : DataFrame
        (p, q) how sure each loading is.
    traits, feature_annotations, quality : DataFrame
        The columns of the two sheets, and the samples' measures of quality.
    associations, module_associations, enrichment : DataFrame
        The tests of factors and modules against traits, and of gene sets.
    cell_type_associations : DataFrame
        The tests of traits within each type of cell, over the donors.
    gradients, gradient_scores : DataFrame
        The factors that are curves of each other, and each sample's position along those.
    confounded_traits : DataFrame
        Pairs of traits that go together.
    covariates : DataFrame
        The known covariates as numbers and the factors that are safe to adjust for, with samples in rows.
    protected, p_values : DataFrame
        Each factor's share that goes with each protected trait, and histograms of those traits' p-values.
    residual_pairs, modules, module_scores : DataFrame
        What still varies together once the factors are taken out.
    spectrum, rules, path, detection, pca, top_profiles : DataFrame
        What the report's other figures are drawn from.
    notes, set_aside : DataFrame
        Every sentence of the run, and every sample or feature that was left out.
    run : dict
        The contents of run.json.
    projector, inputs : object and tuple of Path
        The stored model behind the methods, and the files that were read, which `save` leaves alone.
    """

    projector: Projector
    inputs: tuple[Path, ...] = ()

    @property
    def embedding(self) -> pd.DataFrame:
        """The (n, q) scores, each weighted by its factor's size: for neighbours, clusters, UMAP and Harmony."""
        return self.scores * self.projector.embedding_weights

    def save(self, folder: str | os.PathLike[str], *, report: bool = True) -> Path:
        """Write the tables, run.json, model.npz and the report into `folder`, and return its path.

        Earlier results there are replaced all at once, or not at all. No other file is overwritten or removed.

        Parameters
        ----------
        folder : path
            It is made if need be.
        report : bool
            Whether to write report.html.
        """
        path = Path(folder).expanduser()
        write_folder(self, self.projector, path, self.inputs, report)
        return path

    def project(
        self,
        new_data: Any,
        *,
        samples: Any = None,
        sample_id_column: str | None = None,
        samples_in: str | None = None,
        layer: str | None = None,
        misfit: bool = False,
        embedding: bool = False,
    ) -> pd.DataFrame:
        """Return the (n, q) scores of new samples. A sample scores the same alone as among others.

        Features are matched by id, and absent ones count as missing. Absent features and samples that the model
        fits poorly are named in warnings. A model of several views takes any of them, in a dict or a MuData.

        Parameters
        ----------
        new_data : anything that `analyze` takes
            On the scale on which the training data were given.
        samples : path or DataFrame, optional
            A sheet with the covariates, if the model has any.
        sample_id_column, samples_in, layer : str, optional
            As in `read`.
        misfit : bool
            Whether to add the columns ``misfit`` and ``poor_fit``. Among single cells ``poor_fit`` also flags those of
            a type that the model lacks, and a warning names their genes. That depends on the other cells.
        embedding : bool
            Whether to weight the scores as `embedding` does.
        """
        reading = {"samples": samples, "sample_id_column": sample_id_column, "samples_in": samples_in, "layer": layer}
        return self.projector.project(new_data, self.samples, self.views, misfit=misfit, embedding=embedding, **reading)

    def impute(
        self,
        data: Any,
        samples: Any = None,
        *,
        sample_id_column: str | None = None,
        samples_in: str | None = None,
        layer: str | None = None,
    ) -> Any:
        """Return the preprocessed values with every gap filled. A sample gets the same alone as among others.

        Parameters
        ----------
        data : anything that `analyze` takes
            The training data or new samples, on the scale on which the training data were given.
        samples : path or DataFrame, optional
            A sheet with the covariates, if the model has any. Their effects stay in the result.
        sample_id_column, samples_in, layer : str, optional
            As in `read`.

        Returns
        -------
        DataFrame
            Samples by the model's features, on the scale after preprocessing. Absent features are predicted.
            For several views it is a dict of those, with every sample in every view. A view that a sample lacks is
            predicted from the others, and ``held_out_error`` in `views` says how well that works.
        """
        reading = {"samples": samples, "sample_id_column": sample_id_column, "samples_in": samples_in, "layer": layer}
        views = imputed(self.projector, self.projector.prepared(data, **reading), self.samples)
        return frames(views, self.has_views)

    def correct(
        self,
        data: Any,
        remove: Any = "all",
        samples: Any = None,
        *,
        sample_id_column: str | None = None,
        samples_in: str | None = None,
        layer: str | None = None,
    ) -> Any:
        """Return the preprocessed values without some factors and the covariates. Protected effects stay in.

        This is for plots and clustering. A test needs the scores in its model instead, to count what they cost.

        Parameters
        ----------
        data : anything that `analyze` takes
            The training data or new samples, on the scale on which the training data were given.
        remove : "all", "technical", "none" or names of factors
            Such as ``"F1,F3"`` or ``["F1", "F3"]``. "technical" means the factors of that grade.
        samples : path or DataFrame, optional
            A sheet with the covariates, if the model has any. Protected traits are not needed.
        sample_id_column, samples_in, layer : str, optional
            As in `read`.

        Returns
        -------
        DataFrame
            Samples by those of the model's features that the data have, on the scale after preprocessing.
            Gaps stay gaps. For several views it is a dict of those that were given, each with its own samples.
        """
        reading = {"samples": samples, "sample_id_column": sample_id_column, "samples_in": samples_in, "layer": layer}
        views = self.projector.correct(data, self, removed := factors_to_remove(self.factors, remove), **reading)
        warn_of_traits(self, removed)
        return frames(views, self.has_views)

    def annotate(self, adata: Any, key: str = "loadstone") -> None:
        """Write the results into an AnnData, in place, joined by the names of its samples and features.

        Scores go to ``obsm["X_loadstone"]``, the embedding to ``obsm["X_loadstone_embedding"]``, loadings to
        ``varm["loadstone_loadings"]``, unique variances and communalities to `var`, and the table of factors to
        ``uns["loadstone"]``. A feature that was not fitted has zero loadings, and a sample that was not has NaN scores.

        Parameters
        ----------
        adata : AnnData, MuData or dict of AnnData
            A MuData is annotated as a whole and in each modality. A dict says which view each one is.
        key : str
            What stands for "loadstone" in the slots' names.
        """
        annotate(self, self.projector, adata, key)

    def __repr__(self) -> str:
        sizes = (
            counted(self.n_factors, "factor"),
            counted(len(self.scores), "sample"),
            counted(len(self.loadings), "feature"),
        )
        return "Analysis({} of {} × {})".format(*sizes)

    def _repr_html_(self) -> str:
        from loadstone.report.page import summary_html

        return summary_html(self)


def load(folder: str | os.PathLike[str]) -> Analysis:
    """Return an analysis that was saved.

    Parameters
    ----------
    folder : path
        What `loadstone fit` or `Analysis.save` wrote. Only its model.npz is read, and may be named instead.
    """
    return Analysis(**restore(model_path(folder), Analysis))


def model_path(folder: str | os.PathLike[str]) -> Path:
    """Return the model file of a results folder, or the file that was named instead."""
    path = Path(folder).expanduser()
    finish_interrupted(path)
    if path.is_dir() and not (path := path / MODEL).exists():
        raise InputError(f"{path.parent} holds no {MODEL}. Give a folder that `loadstone fit` or Analysis.save wrote.")
    return path
