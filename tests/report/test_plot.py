"""The figures of `ls.plot` hold the numbers of the analysis."""

import json
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from report.studies import enlarged, marked_up, study

import loadstone as ls
from loadstone.report.labels import categories
from loadstone.report.packing import _rounded


@pytest.mark.parametrize(
    "options",
    [{"n_factors": 0}, {"n_factors": 1, "with_traits": False, "n_splits": 0}, {"n_factors": 2, "penalty": "lasso"}],
    ids=["none", "one", "sparse"],
)
@pytest.mark.parametrize("name", ls.plot.__all__)
def test_every_figure_has_data_or_says_why_not(name, options):
    figure = getattr(ls.plot, name)(study(**options))
    assert isinstance(figure, go.Figure)
    assert figure.data or figure.layout.annotations[0].text


def test_top_features_are_the_largest_loadings_with_their_intervals():
    analysis = study()
    top = analysis.loadings["F2"][analysis.loadings["F2"].abs().nlargest(30).index].sort_values(ascending=False)
    figure = ls.plot.top_features(analysis, "F2", n=30)
    assert_array_equal(figure.data[0].x, top)
    assert_allclose(figure.data[0].error_x.array, 1.96 * analysis.standard_errors.loc[top.index, "F2"])
    # The names look like numbers, and some repeat.
    assert analysis.features.loc[top.index, "name"].nunique() < len(set(figure.data[0].y)) == 30
    assert figure.layout.yaxis.type == "category"


def test_shrunk_loadings_get_selection_frequencies_and_no_interval():
    analysis = study(n_factors=2, penalty="lasso")
    figure = ls.plot.top_features(analysis, n=1)
    assert figure.data[0].error_x.array is None
    frequency = analysis.selection_frequency.loc[analysis.loadings["F1"].abs().idxmax(), "F1"]
    assert figure.layout.yaxis2.ticktext == (f"{frequency:.0%}",)


def test_the_path_passes_through_the_fit_at_the_noise_level():
    analysis = study(n_factors=2, penalty="lasso")
    traces = {trace.name: trace for trace in ls.plot.sparsity_path(analysis).data}
    curve = traces["non-zero loadings"]
    share = np.interp(traces["noise level"].x[0], curve.x, curve.y)
    assert share == pytest.approx((analysis.loadings != 0).to_numpy().mean(), abs=0.02)  # the path is fitted roughly


def test_the_heatmap_orders_samples_by_score():
    analysis = study()
    trace = ls.plot.feature_heatmap(analysis, "F3").data[0]
    order = np.argsort(analysis.scores["F3"].to_numpy())
    assert list(trace.x) == analysis.scores.index[order].tolist()
    assert_allclose(trace.z[0], analysis.top_profiles.loc[order, analysis.loadings["F3"].argmax()], atol=0.051)


def test_only_planted_links_to_traits_are_printed():
    analysis = study()
    trace = ls.plot.associations(analysis).data[0]
    printed = {(trace.y[i], trace.x[j]) for i, j in np.argwhere(trace.text != "") if trace.x[j] in analysis.traits}
    assert printed == {(factor, trait) for factor, trait in analysis.factors["best_trait"].items() if trait}
    assert {trait for _, trait in printed} == {"group", "dose"}


def test_boxes_cover_all_samples_when_points_are_thinned():
    results = enlarged(20_000, 300, 2)
    figure = ls.plot.scores_by_trait(results, "F1", "group")
    medians = results.scores["F1"].groupby(results.traits["group"].fillna("no value")).median()
    assert_allclose(figure.data[0].median, medians[list(figure.layout.xaxis.ticktext)])
    assert sum(len(trace.y) for trace in figure.data[1:]) == 5000
    assert "5,000 of 20,000" in figure.layout.title.subtitle.text


def test_among_many_levels_the_one_that_stands_out_is_named():
    analysis = study()
    scores = analysis.scores.assign(F1=analysis.scores["F1"] + 9 * (analysis.traits["plate"] == "plate 19"))
    analysis = replace(analysis, scores=scores)
    assert ls.plot.scores_by_trait(analysis, "F1", "plate").layout.yaxis.ticktext[-2:] == ("plate 18", "plate 19")
    others, *_, last = ls.plot.scores(analysis, color="plate").data
    assert (others.name, last.name) == ("8 others", "plate 19")
    assert list(others.customdata) == analysis.traits.loc[list(others.text), "plate"].tolist()


@pytest.mark.parametrize("name", ls.plot.__all__)
def test_no_markup_reaches_plotly(name):
    figure = getattr(ls.plot, name)(marked_up()).to_plotly_json()
    for trace in figure["data"]:
        trace.pop("meta", None)  # never shown
    text = json.dumps(figure, default=np.ndarray.tolist)
    assert [part for part in ("<img", "</script", "<b>", "<a ", "%{x} &", "$a$", "}}<br>") if part in text] == []


def test_labels_stay_distinct():
    assert categories(["a", "a", "a (2)", "a", 7]) == ["a", "a (2)", "a (2) (2)", "a (3)", "7"]
    assert len(set(categories([f"{'x' * 90}{k}{'y' * 90}" for k in range(3)]))) == 3


def test_packed_numbers_keep_four_digits_of_their_size_or_spread():
    assert _rounded(np.array([1.23456, -0.000123456, 0, np.nan, np.inf])) == [1.235, -0.0001235, 0, None, None]
    assert _rounded(np.array([2020.12345, 2022.5])) == [2020.123, 2022.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda analysis: ls.plot.scores(analysis, x="F9"), "Choose from F1, F2, F3"),
        (lambda analysis: ls.plot.scores(analysis, x=0), "no factor named 0"),
        (lambda analysis: ls.plot.scores(analysis, color="sex"), "group, dose"),
        (lambda analysis: ls.plot.scores_by_trait(analysis, "M9"), "no factor named 'M9'"),
        (lambda analysis: ls.plot.top_features(analysis, n=0), "at least 1"),
        (lambda analysis: ls.plot.spectrum(ls.FactorAnalysis()), "ls.analyze"),
    ],
)
def test_a_wrong_argument_is_explained(call, message):
    with pytest.raises(ls.InputError, match=message):
        call(study())
