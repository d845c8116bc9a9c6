"""What the page and the notebook view say, and how large the page is."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from planted import planted
from report.studies import MARKUP, embedded, enlarged, marked_up, study

import loadstone as ls
from loadstone.report.anchors import linked
from loadstone.report.labels import p_value
from loadstone.report.methods import paragraph
from loadstone.report.page import render, summary_html
from loadstone.report.search import search_index

SECTIONS = ["verdict", "data", "count", "factors", "traits", "cards", "sparsity", "leftovers", "search", "methods"]


def visible(page):
    page = re.sub(r'<(?:a href="#[FM]\d+"|span class="flag")>([\w-]+)</(?:a|span)>', r"\1", page)
    return " ".join(unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_factors": 0},
        {"n_factors": 1, "with_traits": False, "n_splits": 0},
        {"n_factors": 2, "penalty": "lasso"},
        {"penalty": "lasso", "strength": 5.0},
        {"penalty": "adaptive", "n_splits": 0},
        {"penalty": "ridge", "standardize": False},
        {"rotation": "promax"},
    ],
    ids=str,
)
def test_every_kind_of_fit_has_ten_sections_and_no_unmeasured_value(options):
    analysis = study(**options)
    page = render(analysis)
    text = visible(page)
    assert re.findall(r'<section id="(\w+)"', page) == SECTIONS
    assert re.findall(r'<article class="card" id="(\w+)"', page) == analysis.factors.index.tolist()
    assert all(sentence in text for sentence in (*analysis.verdict, *analysis.findings["text"]))
    assert not re.search(r"\b(nan|inf|None)\b", text + visible(summary_html(analysis)))
    assert not re.search(r"\b(caus|driv|regulat|mechanism)", text)
    assert page.count("plotly.js v") == 1


def test_a_few_features_and_samples_make_a_page():
    text = visible(render(ls.analyze(planted(5, 4, 1).X, 1)))
    assert "Replication was not measured." in text
    assert "The samples have no traits." in text


def test_preprocessing_and_covariates_are_told():
    counts = np.random.default_rng(0).poisson(np.exp(2 + 0.4 * planted(40, 300, 2).X))
    counts[:, :7] = 0
    frame = pd.DataFrame(counts, [f"s{k}" for k in range(40)], [f"g{j}" for j in range(300)])
    sheet = pd.DataFrame({"batch": ["a", "b"] * 20, "site": "here"}, frame.index)
    options = {"transform": "counts", "top": 250, "covariates": "batch", "n_splits": 0}
    analysis = ls.analyze(frame, 2, samples=sheet, samples_in="rows", **options)
    steps = r"300 features\. We dropped 7 .* We divided each sample by its depth .* We kept the 250 .* effects of batch"
    assert re.search(steps, paragraph(analysis))
    text = visible(render(analysis))
    assert "Not tested: batch (ruled out by the covariates), site (every sample has the same value)." in text
    assert "Preprocessing left out 50 other features," in text


def test_a_place_to_start_tells_rising_features_from_falling_ones():
    analysis = study()
    loadings = analysis.loadings.assign(F1=0.0)
    loadings.loc[["id0", "id1", "id3", "id6"], "F1"] = 0.9, 0.8, -0.5, -0.7  # named 1000, 1000, 1001 and 1002
    text = visible(render(replace(analysis, loadings=loadings)))
    assert "High where its score is high 1000 Low where its score is high 1002, 1001" in text


def test_an_option_in_a_sentence_stays_whole_and_the_rest_stays_text():
    said = linked("F1 is <b>--x</b>: use --min-detected, or --top.", {"F1"})
    assert said.startswith('<a href="#F1">F1</a> is &lt;b&gt;--x&lt;/b&gt;: use ')
    assert said.endswith('<span class="flag">--min-detected</span>, or <span class="flag">--top</span>.')


@pytest.mark.parametrize(("p", "shown"), [(0.0312, "p = 0.031"), (2.2e-6, "p = 2e−6"), (8e-300, "p < 1e−100")])
def test_a_capped_p_value_is_shown_as_a_bound(p, shown):
    assert p_value(p).split() == shown.split()


def test_one_wild_sample_does_not_flatten_the_misfits():
    analysis = study()
    wild = replace(analysis, samples=analysis.samples.assign(misfit=[300.0] + [1.0] * (len(analysis.samples) - 1)))
    assert [ls.plot.sample_misfit(each).layout.yaxis.type for each in (analysis, wild)] == [None, "log"]


def test_saved_results_give_the_same_page(tmp_path):
    study().save(tmp_path)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == render(ls.load(tmp_path))


def test_a_card_names_its_trait_and_gene_set():
    analysis = study()
    factor = analysis.factors.index[analysis.factors["best_trait"] == "group"][0]
    card = visible(re.search(f'id="{factor}">(.*?)</article>', render(analysis), re.DOTALL)[1])
    assert "Its scores go with group (highest in day 10;" in card
    assert "first block positive" in card


@pytest.mark.parametrize(
    ("grade", "reason"),
    [("technical", "tracks a measure of sample quality, spread"), ("one-sample", "007 alone holds 80%")],
)
def test_a_doubtful_factor_says_why_and_is_no_place_to_start(grade, reason):
    analysis = study()
    factors = analysis.factors.assign(grade=grade, technical_measure="spread", top_sample="007", top_sample_share=0.8)
    text = visible(render(replace(analysis, factors=factors)))
    assert reason in text
    assert "Where to start" not in text


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            {},
            [
                "set to 3",
                "varimax",
                "weighted by the inverse",
                "3 random splits",
                "Standard errors",
                "Wu and Smyth 2012",
            ],
            ["balanced", "penalty"],
        ),
        (
            {"n_factors": "auto", "sample_noise": "equal", "standardize": False},
            ["balanced rule chose 3 factors", "not scaled"],
            ["arallel", "weighted by", "unit variance"],
        ),
        ({"n_factors": 1, "with_traits": False, "n_splits": 0}, ["not measured"], ["rotation", "trait", "gene set"]),
        ({"n_factors": 2, "penalty": "lasso"}, ["lasso", "0.27%", "Selection frequencies"], ["varimax", "likelihood"]),
        ({"penalty": "ridge", "standardize": False}, ["ridge", "held-out error", "varimax"], ["0.27%", "non-zero"]),
        ({"rotation": "promax"}, ["3 correlated factors", "promax"], ["varimax"]),
        ({"n_factors": 0}, ["set to 0"], ["fitted by", "Replication", "trait"]),
    ],
)
def test_the_methods_tell_what_this_run_did(options, said, unsaid):
    text = paragraph(study(**options))
    assert [part for part in [*said, f"Loadstone {ls.__version__}"] if part not in text] == []
    assert [part for part in unsaid if part in text] == []


@pytest.mark.parametrize("view", [render, summary_html])
def test_markup_is_escaped(view):
    page = view(marked_up())
    assert [markup for markup in MARKUP if "<" in markup and markup in page] == []
    assert MARKUP[0] in visible(page)
    assert MARKUP[1] in visible(page)


def test_the_notebook_view_lists_every_factor():
    analysis = study()
    text = visible(analysis._repr_html_())
    assert all(f"{name} ● {grade}" in text for name, grade in analysis.factors["grade"].items())


def test_many_samples_and_factors_are_thinned_and_say_so():
    results = enlarged(100_000, 2000, 100)
    page = render(results)
    assert len(page.encode()) < 15e6
    assert "Shows 2,500 of 100,000 samples" in page
    shown = embedded(page, "page-data")["explorer"]["samples"]
    assert set(results.scores.idxmax()) | set(results.scores.idxmin()) <= set(shown)


def test_half_a_million_features_can_all_be_found():
    results = enlarged(100, 500_000, 20)
    page = render(results)
    assert len(page.encode()) < 15e6
    assert embedded(page, "search-names")["ids"] == results.loadings.index.tolist()
    assert re.search(r"covers all 500,000 analysed features, by id or name, and shows the \d+ strongest", page)


def test_with_little_room_the_search_keeps_the_best_explained_features():
    results = enlarged(20, 5000, 4)
    index = search_index(results, 20_000)
    ids = embedded(f'id="names">{index.names}<', "names")["ids"]
    assert 15_000 < len(index.names) + len(index.numbers) <= 20_000
    assert set(ids) == set(results.features["communality"].nlargest(len(ids)).index)
    assert f"only the {len(ids):,} of 5,000" in index.coverage
    assert "no room" in search_index(results, -1).coverage


def test_awkward_traits_are_offered_as_colours():
    analysis = study()
    n = len(analysis.scores)
    awkward = {
        "empty": np.nan,
        "nullable": pd.array([None, *range(n - 1)], dtype="Int64"),
        "yes": pd.array([None, *[True, False] * n][:n], dtype="boolean"),
        "infinite": [np.inf, *range(n - 1)],
        "wait": pd.to_timedelta([None, *range(n - 1)], unit="D"),
        "stage": pd.Categorical(["low", "high"] * (n // 2), ["low", "unused", "high"], ordered=True),
        "spread": "the user's own",
    }
    page = render(replace(analysis, traits=analysis.traits.assign(**awkward)))
    offered = {
        (one["source"], one["name"]): one["traces"] for one in embedded(page, "page-data")["explorer"]["colourings"]
    }
    for name in awkward:
        assert sorted(row for trace in offered["trait", name] for row in trace["rows"]) == list(range(n))
    assert [trace["name"] for trace in offered["trait", "stage"]] == ["low", "high"]
    assert "colorbar" in offered["quality", "spread"][0]["marker"]
