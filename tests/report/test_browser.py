"""The page in Chromium and Firefox. The `visit` fixture also fails a test on any console error or network request."""

from html import unescape

import numpy as np
import pytest
from numpy.testing import assert_allclose
from report.studies import CELL_TYPES, MARKUP, N, crowded, enlarged, marked_up, study

import loadstone as ls
from loadstone.report import page as report_page

PHONE = 390
SIDES = "e => (({left, top, right, bottom}) => [left, top, right, bottom])(e.getBoundingClientRect())"
LINES = "e => [...e.querySelector('text').childNodes].map(line => line.textContent).join('')"


def draw(page, selector):
    """Scroll to a plot, and wait until it is drawn."""
    page.centre(selector)
    page.wait_for(f"{selector}.drawn")


def draw_all(page):
    page.run("() => dispatchEvent(new Event('beforeprint'))")
    page.wait("() => !document.querySelector('.plot:not(.drawn)')")


def overlaps(first, second):
    """Count the pairs of rectangles that share an area."""
    a, b = np.array(first)[:, None], np.array(second)[None]
    return int(((a[..., :2] < b[..., 2:]) & (b[..., :2] < a[..., 2:])).all(axis=2).sum())


def are_inside(inner, outer):
    inner, outer = np.reshape(inner, (-1, 4)), np.array(outer)
    return bool((inner[:, :2] >= outer[:2] - 1).all() and (inner[:, 2:] <= outer[2:] + 1).all())


def hover(page, selector):
    page.point(*page.centre(selector))
    page.wait_for(".hovertext")
    return page.one(".hovertext")


def search(page, query, expected):
    """Return the loadings of the first match as they are shown, once the status line holds `expected`."""
    page.set("#search-box", query)
    page.wait("text => document.querySelector('#search-status').textContent.includes(text)", expected)
    factors, values = (page.all(f"#search-results li:first-child .{part}") for part in ("factor", "value"))
    return dict(zip(factors, values, strict=True))


def shown(loadings):
    return {factor: f"{value:z.2f}".replace("-", "−") for factor, value in loadings.items()}


def picked(page):
    return page.all("#pick-y, #pick-colour", "e => e.value")


@pytest.mark.parametrize(
    "options",
    [{"n_factors": 0}, {"n_factors": 1, "with_traits": False, "n_splits": 0, "penalty": "lasso"}],
    ids=["none", "one sparse"],
)
def test_every_plot_draws_and_fits_a_phone(visit, options):
    page = visit(study(**options), PHONE)
    draw_all(page)
    assert min(page.all(".plot", "p => p.querySelectorAll('.point, .hm image').length")) > 0
    assert page.run("() => document.documentElement.scrollWidth") <= PHONE


def test_every_box_has_its_whole_label_and_no_button_covers_a_point(visit):
    page = visit(crowded(), PHONE)
    draw_all(page)
    assert page.run("() => document.documentElement.scrollWidth") <= PHONE
    for width in (PHONE, 1280):
        page.resize(width, 800)
        plot = "#F1 figure:first-child .plot"
        page.centre(plot)
        page.wait(f"s => (p => p.layout.width === p.clientWidth)(document.querySelector('{plot}'))")
        labels, boxes = page.all(f"{plot} .ytick text", SIDES), page.all(f"{plot} path.box", SIDES)
        names = [text.replace(" ", "") for text in page.all(f"{plot} .ytick", LINES)]
        assert names == [name.replace(" ", "") for name in CELL_TYPES]
        assert are_inside(labels, page.one(plot, SIDES))
        assert overlaps(labels, labels) == len(labels)
        # Each name lies beside its own box.
        assert_allclose(np.array(labels)[:, 1::2].mean(axis=1), np.array(boxes)[:, 1::2].mean(axis=1), atol=5)

        hover(page, "#F1 figure:nth-child(2) .point")  # Plotly's own buttons would now show
        buttons = page.all(".figure-heading button:not([hidden]), .modebar-btn", SIDES)
        assert len(buttons) == len(page.all(".plot"))
        assert overlaps(buttons, page.all(".plot .point, .plot .hm image", SIDES)) == 0


def test_on_a_phone_row_names_stay_and_a_tapped_cell_shows_its_plot(visit):
    page = visit(crowded(), PHONE)
    draw(page, "#trait-map .plot")
    for frame, names in (("#trait-map .scrolls", ".row-names text"), ("#factors .scrolls", "td:first-child b")):
        page.centre(frame)
        assert page.one(frame, "e => (e.scrollLeft = 1000, e.scrollLeft)") > 150
        assert page.all(f"{frame} {names}") == ["F1", "F2", "F3"]
        assert are_inside(page.all(f"{frame} {names}", SIDES), page.one(frame, SIDES))

    page.one("#trait-map .scrolls", "e => { e.scrollLeft = 0; e.scrollIntoView({block: 'end'}) }")
    left, top, _, bottom = page.one("#trait-map .nsewdrag", SIDES)
    assert page.one("#score-plot", SIDES)[1] > 800
    page.point(left + 15, (top + 5 * bottom) / 6, click=True)
    page.wait("() => document.querySelector('#score-plot.drawn')?.getBoundingClientRect().bottom <= innerHeight")
    assert picked(page) == ["F3", page.one("#trait-map .xtick")]


def test_the_keyboard_reaches_every_plot_and_cell(visit):
    page = visit(study(n_factors=2))
    assert page.all(".plot:not(.drawn)")
    focused = "() => [...document.querySelectorAll('.plot')].indexOf(document.activeElement.closest('.plot'))"
    reached = set()
    while not page.run("() => document.activeElement.id === 'search-box'"):
        page.press("Tab")
        reached.add(page.run(focused))
    assert reached - {-1} == set(range(len(page.all(".plot"))))

    page.one("#trait-map .save", "e => e.focus()")
    for key in ("Tab", "ArrowDown", "ArrowRight"):
        page.press(key)
    trait = page.all("#trait-map .xtick")[1]
    assert page.run("() => document.activeElement.ariaLabel").startswith(f"F2, {trait} effect")
    page.press("Enter")
    assert picked(page) == ["F2", trait]


def test_sorting_copying_and_the_verdicts_links(visit):
    analysis = study()
    page = visit(analysis)
    headings = page.all("#factor-table th")

    def sort_by(heading):
        cells = f"#factor-table :is(th, td):nth-child({headings.index(heading) + 1})"
        page.click(f"{cells} button")
        return page.all(cells)[1:]

    for ascending in (False, True):
        sort_by("Replication")
        expected = analysis.factors["replication"].sort_values(ascending=ascending).index.tolist()
        assert page.all("#factor-table td:first-child") == expected
    assert sort_by("Best trait") == ["dose", "group", ""]

    for source, part in (("command-text", analysis.run["command"]), ("methods-text", "Psychometrika 23")):
        page.click(f"[data-copy={source}]")
        page.wait("s => document.querySelector(s).textContent === 'Copied'", f"[data-copy={source}]")
        assert part in page.run("() => navigator.clipboard.readText()")

    page.click(".verdict a[href='#F2']")
    page.wait_for("#F2.card:target")


def test_the_pickers_show_and_save_what_plot_scores_shows(visit):
    analysis = study()
    page = visit(analysis)
    draw(page, "#score-plot")
    page.set("#pick-x", "F3")
    page.set("#pick-y", "F1")
    for trait in ("dose", "date", "plate", "group"):
        page.set("#pick-colour", trait)
        points = dict(page.one("#score-plot", "p => p.data.flatMap(t => t.text.map((s, i) => [s, [t.x[i], t.y[i]]]))"))
        assert len(page.all("#score-plot .scatterlayer .point")) == len(points) == N
        # The page keeps four digits.
        assert_allclose(list(points.values()), analysis.scores.loc[list(points), ["F3", "F1"]], rtol=1e-3)
        expected = [trace.name for trace in ls.plot.scores(analysis, "F3", "F1", trait).data]
        assert page.one("#score-plot", "p => p.data.map(t => t.name ?? null)") == expected
    assert page.all("#score-plot .legendtext") == ["day 2", "day 10", "no value"]
    assert hover(page, "#score-plot .scatterlayer .point")[:3] in analysis.scores.index

    name, picture = page.download("figure:has(#score-plot) .save")
    assert name == "loadstone-F1-against-F3-coloured-by-group.svg"
    assert "F1 against F3, coloured by group" in picture
    assert f"F3 ({analysis.factors.loc['F3', 'variance_share']:.1%} of variance)" in picture
    assert page.download("#F2 figure:nth-child(2) .save")[0] == "loadstone-Top-features-of-F2.svg"


def test_search_takes_names_phrases_and_lists(visit):
    analysis = study()
    page = visit(analysis)
    # The whole id comes before id170 to id179.
    assert search(page, " ID17 ", "1 exact match. 10 other features") == shown(analysis.loadings.loc["id17"])
    assert search(page, "1005", "3 exact matches.") == shown(analysis.loadings.loc["id15"])
    assert not search(page, ".*(", "No exact match for “.*(”.")

    search(page, "a kinase", "No exact match for “a kinase”. 240 features contain it.")
    assert len(page.all("#search-results li")) == 8
    page.click("#search-more")
    page.wait("() => document.querySelectorAll('#search-results li').length === 58")

    ids = analysis.loadings.index[:100][::-1]
    search(page, f"{' '.join(ids)},TP53; id1x", "Found 100 of 102 names. No exact match for TP53, id1x.")
    every = [text for _, row in analysis.loadings.loc[ids].iterrows() for text in shown(row).values()]
    assert page.all("#search-results .value") == every
    assert page.one("#search-more", "e => e.hidden")


def test_a_large_report_draws_lazily_and_searches_the_strongest_loadings(visit, monkeypatch):
    monkeypatch.setattr("loadstone.report.cards.MOST_CARDS", 12)
    results = enlarged(20, 1000, 300)
    size = len(report_page.render(results).encode())
    monkeypatch.setattr(report_page, "LARGEST", size - 250_000)  # about a quarter of the search data is left
    page = visit(results)
    draw(page, "#F12 figure:last-child .plot")
    assert len(page.all(".plot.drawn")) < 20 < len(page.all(".plot"))

    found, loadings = search(page, results.loadings.index[-1], "1 exact match"), results.loadings.iloc[-1]
    assert f"shows the {len(found)} strongest" in page.one("#search")
    assert found == shown(loadings[loadings.abs().nlargest(len(found)).index])


def test_markup_stays_text_and_printing_draws_everything(visit):
    analysis = marked_up()
    page = visit(analysis)
    assert page.all(".plot:not(.drawn)")
    page.print()
    page.wait("() => !document.querySelector('.plot:not(.drawn)')")
    search(page, MARKUP[0], "40 features")

    assert page.all("img, .plot a, .plot tspan[style], a[href='#x']") == []
    assert "bold" not in page.all("b")
    assert page.one("h1") == MARKUP[0]
    assert page.one("#command-text") == " ".join(MARKUP)
    assert page.one("#search-results b").startswith(MARKUP[0])
    assert MARKUP[1] in page.all("#trait-map .xtick")
    rows = [name.replace(" ", "") for name in page.all("#F1 figure:nth-child(2) .ytick", LINES)]
    assert set(rows) & {name.replace(" ", "") for name in analysis.loadings.index}

    page.set("#pick-colour", MARKUP[1])
    assert MARKUP[3] in page.all("#score-plot .legendtext")
    page.set("#pick-colour", MARKUP[3])
    farthest = int(np.argmax(np.abs(analysis.scores).sum(axis=1)))
    label = hover(page, f"#score-plot .scatterlayer .point:nth-child({farthest + 1})")
    assert label.startswith(analysis.scores.index[farthest])
    assert f"{MARKUP[3]}: " in label
    assert f"coloured by {MARKUP[3]}<" in unescape(page.download("figure:has(#score-plot) .save")[1])
