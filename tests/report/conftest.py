"""Headless Chromium, on pages from the disk."""

import os
import shutil
from importlib.util import find_spec

import pytest

from loadstone.report.page import render

# Without these, Chromium itself calls home.
_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="session")
def browser():
    if not (shutil.which("chromium") and find_spec("playwright")):
        give_up = pytest.fail if os.environ.get("LOADSTONE_REQUIRE_BROWSER") else pytest.skip
        give_up("The browser tests need Playwright, and chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open the report of some results. The test fails if the page complains, opens a dialog or asks for anything."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(30_000)
    path, trouble = tmp_path / "report.html", []

    def note_request(request):
        if request.url != path.as_uri() and not request.url.startswith(("data:", "blob:")):
            trouble.append(request.url)

    def open_report(results, width=1280):
        path.write_text(render(results), encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", note_request)
        page.goto(path.as_uri())
        page.evaluate("pageData.then(() => null)")
        return page

    yield open_report
    context.close()
    assert trouble == []
