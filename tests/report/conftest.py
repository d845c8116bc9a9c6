"""Headless browsers, on pages from the disk."""

import os
import shutil

import pytest
from report.browsers import chromium, firefox

from loadstone.report.page import render

BROWSERS = {"chromium": chromium, "firefox-esr": firefox}


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request, tmp_path_factory):
    if not (program := shutil.which(request.param)):
        give_up = pytest.fail if os.environ.get("LOADSTONE_REQUIRE_BROWSER") else pytest.skip
        give_up(f"These tests need {request.param} on the PATH.")
    with BROWSERS[request.param](program, tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture
def visit(tab, tmp_path):
    """Open the report of some results. The test fails if the page complains, opens a dialog or asks for anything."""

    def open_report(results, width=1280):
        (path := tmp_path / "report.html").write_text(render(results), encoding="utf-8")
        tab.resize(width, 800)
        tab.open(path)
        tab.run("() => pageData.then(() => null)")
        return tab

    tab.trouble.clear()
    yield open_report
    assert tab.trouble == []
