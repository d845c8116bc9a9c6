"""What each command prints when it is done."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console
from rich.text import Text

from loadstone.analysis.comparison import Comparison
from loadstone.checks.replication import NOTABLE_SHRINKAGE
from loadstone.cli.terminal import console, plain
from loadstone.errors import counted
from loadstone.labelled_matrix import LabelledMatrix
from loadstone.notes import Note
from loadstone.results import Results

_GRADE_STYLES = {"reproducible": "green", "technical": "yellow", "one-sample": "magenta", "weak": "dim"}
_SCALES = {"standardised": "each feature has variance 1", "centred": "each feature keeps its own units"}
_NUMERIC = ("Share", "Agreement", "Congruence")
_NAMES_WIDTH, _TRAIT_WIDTH, _SYMBOL_WIDTH, _DESCRIBED = 70, 16, 20, 135  # characters
_MODULES_SHOWN = 2
_SAME, _SIMILAR = 0.9, 0.6  # congruence


def show_fit(results: Results, folder: Path, report: Path | None) -> None:
    """Print what was read and done, the factors, the verdict and the findings; and last, where the report is."""
    out, run = console(), results.run
    cautions = list(results.findings.loc[results.findings["kind"] == "warning", "text"])
    notes = [note for note in (*run["read_notes"], *run["preprocessing_notes"]) if note not in cautions]
    _section(out, "Data", notes)
    _section(out, "Model", [*_model(results), *run["subsample_notes"]])
    if results.n_factors:
        _factors(out, results)
    if results.has_views:
        _views(out, results.views, results.factors.index)
    _section(out, "Verdict", results.verdict)
    findings = results.findings[results.findings["kind"] != "warning"]
    is_module = findings["kind"] == "residual module"
    _section(out, "Findings", findings.loc[~is_module | (is_module.cumsum() <= _MODULES_SHOWN), "text"])
    _section(out, "For tests of single features", results.covariate_notes)
    _section(out, "Warnings", cautions, "yellow")
    out.print(plain(f"Tables: {folder}"), soft_wrap=True)
    if report:
        out.print(plain(f"Report: {report}", "bold"), soft_wrap=True)


def show_projection(factors: pd.DataFrame, n: int, cautions: Sequence[str], path: Path) -> None:
    """Print what was scored, and what to be careful of."""
    out, shrinkage = console(), factors["score_shrinkage"]
    lines = [f"Scored {counted(n, 'sample')} on {counted(len(factors), 'factor')}."]
    if shrinkage[shrinkage > 0].min() < NOTABLE_SHRINKAGE:
        factor = shrinkage[shrinkage > 0].idxmin()
        lines.append(
            f"New samples' scores spread less than the training samples' do: {shrinkage[factor]:.0%} as much on "
            f"{factor}, judging by the halves. See score_shrinkage in factors.tsv."
        )
    _section(out, "Projection", lines)
    _section(out, "Warnings", cautions, "yellow")
    out.print(plain(f"Scores: {path}", "bold"), soft_wrap=True)


def show_matrices(
    matrices: Mapping[str, LabelledMatrix], what: Mapping[str, str], told: Sequence[Note], files: Mapping[str, Path]
) -> None:
    """Print what was written for each view, and what to be careful of."""
    out, lines = console(), []
    for name, matrix in matrices.items():
        sizes = f"{counted(len(matrix.sample_ids), 'sample')} × {counted(len(matrix.feature_ids), 'feature')}"
        view = f"{name}: " * (len(files) > 1)
        lines.append(f"{view}Wrote {sizes}, {what[name]}. Samples are in {matrix.samples_in}.")
    lines += [note.text for note in told if note.kind == "predicted view" and note.level != "warning"]
    _section(out, "Matrix", lines)
    _section(out, "Warnings", [note.text for note in told if note.level == "warning"], "yellow")
    for name in matrices:
        out.print(plain(f"Matrix: {files[name]}", "bold"), soft_wrap=True)


def show_comparison(comparison: Comparison, first: Path, second: Path) -> None:
    """Print the matched factors."""
    out, matches, angles = console(), comparison.matches, np.degrees(comparison.principal_angles)
    _section(
        out, "Fits", [f"First: {first}", f"Second: {second}", f"They share {counted(comparison.n_shared, 'feature')}."]
    )
    if matches.empty:
        _section(out, "Verdict", ["Neither fit has a factor."])
        return
    columns = {
        "First": matches["first"],
        "First grade": matches["first_grade"],
        "Second": matches["second"],
        "Second grade": matches["second_grade"],
        "Sign": [("", "same", "opposite")[sign] for sign in matches["sign"]],
        "Congruence": [_number(value, ".3f") for value in matches["congruence"]],
    }
    _table(out, columns)
    same, similar = (int((matches["congruence"] >= bar).sum()) for bar in (_SAME, _SIMILAR))
    pairs = counted(matches["congruence"].count(), "pair")
    lines = [f"Of {pairs}, {same} reach a congruence of {_SAME}, and {similar} reach {_SIMILAR}."]
    if angles.size:
        lines.append(
            f"The angles between the two subspaces run from {angles[0]:.0f} to {angles[-1]:.0f} degrees. Small angles "
            "with low congruence mean the same variation, rotated differently."
        )
    _section(out, "Verdict", lines)


def _model(results: Results) -> Iterable[str]:
    run = results.run
    how = "as asked" if run["n_factors_rule"] == "given" else "chosen against the noise"
    if results.has_views:
        method = "A learned sparse prior for each factor in each view"
    elif run["penalty"] is None:
        method = f"Maximum likelihood, {'unrotated' if run['rotation'] == 'none' else run['rotation']}"
    else:
        strength = "" if run["strength"] is None else f" of strength {run['strength']:.3g}"
        method = f"{run['penalty'].capitalize()} penalty{strength}, {run['nonzero_share']:.0%} of loadings not zero"
    yield f"{method}; {counted(results.n_factors, 'factor')}, {how}."
    yield f"Loadings are on the {run['scale']} scale: {_SCALES[run['scale']]}."
    if run["covariates"]:
        yield f"Removed the effects of {', '.join(run['covariates'])}."
    if run["protected"]:
        controls = f", by {counted(run['n_controls'], 'control feature')}" if run["n_controls"] else ""
        yield f"Protected the effects of {', '.join(run['protected'])}{controls}."
    if run["sample_noise"] == "estimate":
        yield "Each sample is weighted by its estimated noise."


def _factors(out: Console, results: Results) -> None:
    factors = results.factors
    columns = {
        "Factor": factors.index,
        "Share": [_number(share, ".1%") for share in factors["variance_share"]],
        "Agreement": [_number(value, ".2f") for value in factors["score_agreement"]],
        "Grade": factors["grade"],
        "Gradient": factors["gradient"],
        "Trait": [_shortened(trait, _TRAIT_WIDTH) for trait in factors["best_trait"]],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    left = out.width - sum(max(map(len, [title, *cells])) + 2 for title, cells in columns.items()) - 2
    width, top = int(np.clip(left, _TRAIT_WIDTH, _NAMES_WIDTH)), factors["top_features"]
    if np.median([len(name) for names in top for name in names.split(", ")]) <= _SYMBOL_WIDTH:
        _table(out, columns | {"Top features": [_shortened(names, width) for names in top]})
    else:
        # Descriptions need lines of their own.
        _table(out, columns)
        _section(out, "Top features", [f"{factor}: {_shortened(names, _DESCRIBED)}" for factor, names in top.items()])


def _views(out: Console, views: "pd.DataFrame", factors: "pd.Index") -> None:
    """Print each factor's share of each view's variance, and how well each view is predicted from the others."""
    if len(factors):
        shares = {f"{view} ": [f"{x:6.1%}" if x else "     ." for x in own] for view, own in views[factors].iterrows()}
        out.print("Share of each view's variance", style="bold")
        _table(out, {"Factor": factors, **shares})
    lines = (
        f"{view.Index}: {counted(view.n_samples, 'sample')} × {counted(view.n_features, 'feature')}. Predicted from "
        f"the other views, held-out samples have {view.held_out_error:.0%} of the mean's squared error."
        for view in views.itertuples()
    )
    _section(out, "Views", lines)


def _shortened(names: str, width: int) -> str:
    """Keep the whole names that fit."""
    return names if len(names) <= width else names[: width + 2].rpartition(", ")[0] or f"{names[: width - 3]}..."


def _number(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)


def _table(out: Console, columns: Mapping[str, Iterable[str]]) -> None:
    aligned = []
    for title, cells in columns.items():
        styles = _GRADE_STYLES if title.lower().endswith("grade") else {}
        texts = [plain(title, "bold"), *(plain(cell, styles.get(cell, "")) for cell in cells)]
        width = max(text.cell_len for text in texts)
        for text in texts:
            text.align("right" if title in _NUMERIC else "left", width)
        aligned.append(texts)
    for row in zip(*aligned, strict=True):
        _indented(out, Text("  ").join(row))
    out.print()


def _section(out: Console, title: str, lines: Iterable[str], style: str = "") -> None:
    if lines := list(lines):
        out.print(title, style=f"bold {style}")
        for line in lines:
            for k, piece in enumerate(plain(line).wrap(out, max(out.width - 4, 20))):
                _indented(out, piece, 4 if k else 2)
        out.print()


def _indented(out: Console, line: Text, spaces: int = 2) -> None:
    line.rstrip()
    out.print(Text(" " * spaces) + line, soft_wrap=True)
