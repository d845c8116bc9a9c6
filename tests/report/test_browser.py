"""The page in a real browser. The `visit` fixture also fails a test on any console error or network request."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from report.studies import MARKUP, N, enlarged, marked_up, study

import loadstone as ls
from loadstone.report import page as report_page


def drawn(page, selector):
    """Scroll to a plot, and wait until it is drawn."""
    page.locator(selector).scroll_into_view_if_needed()
    page.wait_for_selector(f"{selector}.drawn")
    return page.locator(selector)


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.wait_for_selector(".plot:not(.drawn)", state="detached")


def plotted(plot):
    """Each point's name, and its two coordinates."""
    return plot.evaluate("p => Object.fromEntries(p.data.flatMap(t => t.text.map((s, i) => [s, [t.x[i], t.y[i]]])))")


def point_at(page, mark):
    """Move the mouse to a mark, and return the hover label."""
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_selector(".hovertext")
    return page.locator(".hovertext").text_content()


def search(page, query, expected):
    """Return the loadings of the first match, once the status line holds `expected`."""
    page.fill("#search-box", query)
    page.wait_for_selector(f"#search-status:has-text('{expected}')")
    bars = page.locator("#search-results li:first-child .loading")
    values = [float(text.replace("−", "-")) for text in bars.locator(".value").all_text_contents()]
    return dict(zip(bars.locator(".factor").all_text_contents(), values, strict=True))


@pytest.mark.parametrize(
    "options",
    [{"n_factors": 0}, {"n_factors": 1, "with_traits": False, "n_splits": 0}, {"n_factors": 2, "penalty": "lasso"}],
    ids=["none", "one", "sparse"],
)
def test_every_plot_draws_and_fits_a_phone(visit, options):
    page = visit(study(**options), width=380)
    draw_all(page)
    marks = page.eval_on_selector_all(".plot", "all => all.map(p => p.querySelectorAll('.point, .hm image').length)")
    assert min(marks) > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_sorting_and_copying(visit):
    analysis = study()
    page = visit(analysis)
    names = page.locator("#factor-table td:first-child")
    for heading, column in (("Variance", "variance_share"), ("Replication", "replication")):
        for ascending in (False, True):
            page.locator("#factor-table").get_by_role("button", name=heading).click()
            assert names.all_text_contents() == analysis.factors[column].sort_values(ascending=ascending).index.tolist()
    page.get_by_role("button", name="Best trait").click()
    assert page.locator("#factor-table td:nth-child(6)").all_text_contents() == ["dose", "group", ""]

    for source, part in (("command-text", analysis.run["command"]), ("methods-text", "by maximum likelihood")):
        page.click(f"[data-copy={source}]")
        page.wait_for_selector(f"[data-copy={source}]:has-text('Copied')")
        assert part in page.evaluate("navigator.clipboard.readText()")


def test_the_pickers_show_what_plot_scores_shows(visit):
    analysis = study()
    page = visit(analysis)
    plot = drawn(page, "#score-plot")
    page.select_option("#pick-x", "F3")
    page.select_option("#pick-y", "F1")
    for trait in ("dose", "date", "plate", "group"):
        page.select_option("#pick-colour", trait)
        points = plotted(plot)
        assert plot.locator(".scatterlayer .point").count() == len(points) == N
        # The page keeps four digits.
        assert_allclose(list(points.values()), analysis.scores.loc[list(points), ["F3", "F1"]], rtol=1e-3)
        expected = [trace.name for trace in ls.plot.scores(analysis, "F3", "F1", trait).data]
        assert plot.evaluate("p => p.data.map(t => t.name ?? null)") == expected
    assert plot.locator(".legendtext").all_text_contents() == ["day 2", "day 10", "no value"]
    assert plot.locator(".xtitle").text_content().startswith("F3 (")
    assert point_at(page, plot.locator(".scatterlayer .point").first)[:3] in analysis.scores.index
    # Plotly's default buttons include one that uploads the data.
    assert plot.locator(".modebar-btn").count() == 0

    link = analysis.associations.query("trait == 'dose'").nsmallest(1, "p_value").iloc[0]
    cell = drawn(page, "#trait-map .plot").locator(".heatmap-label", has_text=f"{link.effect:.2f}").first
    point_at(page, cell)
    page.mouse.down()
    page.mouse.up()
    assert (page.input_value("#pick-y"), page.input_value("#pick-colour")) == (link.factor, "dose")


def test_plots_follow_the_width_of_the_window(visit):
    page = visit(study(n_factors=0))
    drawn(page, "#count .plot")
    page.set_viewport_size({"width": 500, "height": 2000})
    drawn(page, "#count .plot")
    page.wait_for_selector("#count svg.main-svg[width='472']")  # less 14 pixels on each side


def test_search_finds_ids_names_and_descriptions(visit):
    analysis = study()
    page = visit(analysis)
    found = search(page, " ID17 ", "10 other")  # the whole id comes before id170 to id179
    assert_allclose(list(found.values()), analysis.loadings.loc["id17"], atol=0.01)  # two decimals, of one byte
    assert search(page, "1005", "3 exact") == pytest.approx(analysis.loadings.loc["id15"].to_dict(), abs=0.01)
    assert search(page, "kinase", "240 features")
    assert not search(page, ".*(", "No exact")


def test_a_large_report_draws_lazily_and_searches_the_strongest_loadings(visit, monkeypatch):
    results = enlarged(20, 3000, 300)
    size = len(report_page.render(results).encode())
    monkeypatch.setattr(report_page, "LARGEST", size - 800_000)  # about a quarter of the search data is left
    page = visit(results)
    drawn(page, "#F100 figure:last-child .plot")
    assert page.locator(".plot.drawn").count() < 20 < page.locator(".plot").count()

    found, loadings = search(page, results.loadings.index[-1], "1 exact"), results.loadings.iloc[-1]
    assert f"shows the {len(found)} strongest" in page.text_content("#search")
    assert found == pytest.approx(loadings[loadings.abs().nlargest(len(found)).index].to_dict(), abs=0.01)


def test_markup_stays_text_and_printing_draws_everything(visit):
    analysis = marked_up()
    page = visit(analysis)
    assert page.locator(".plot:not(.drawn)").count() > 0
    page.pdf()
    page.wait_for_selector(".plot:not(.drawn)", state="detached")
    search(page, MARKUP[0], "40 features")

    assert page.locator("img, .plot a, .plot tspan[style], b:text-is('bold'), a[href='#x']").count() == 0
    assert page.text_content("h1") == MARKUP[0]
    assert page.text_content("#command-text") == " ".join(MARKUP)
    assert page.text_content("#search-results b").startswith(MARKUP[0])
    assert MARKUP[1] in page.locator("#trait-map .xtick").all_text_contents()

    plot = drawn(page, "#score-plot")
    page.select_option("#pick-colour", MARKUP[1])
    assert MARKUP[3] in plot.locator(".legendtext").all_text_contents()
    page.select_option("#pick-colour", MARKUP[3])
    farthest = int(np.argmax(np.abs(analysis.scores).sum(axis=1)))
    label = point_at(page, plot.locator(".scatterlayer .point").nth(farthest))
    assert label.startswith(analysis.scores.index[farthest])
    assert f"{MARKUP[3]}: " in label
