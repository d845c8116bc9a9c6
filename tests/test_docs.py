"""The manual's examples run and print what it shows, and its reference is whole."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
from example_files import write_example_files
from numpydoc.docscrape import NumpyDocString

import loadstone as ls
from loadstone.cli import main
from loadstone.cli.commands import app
from loadstone.options import declared
from loadstone.results import Results

ROOT = Path(__file__).parents[1]
TEXTS = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
DECIMAL = r"-?\d+\.\d+"


def blocks_of(page):
    kinds = "python|text|sh" if re.match("docs/(tutorial|recipes/)", page) else "python|text"
    return re.findall(rf"^```({kinds})\n(.*?)^```", TEXTS[page], re.M | re.S)


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    write_example_files(folder := tmp_path_factory.mktemp("examples"))
    return folder


def run_commands(script):
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("loadstone "):
            with pytest.raises(SystemExit, match=r"^0$"):
                main(shlex.split(line, comments=True)[1:])


def assert_shows(shown, printed):
    """Each part of `shown` between dots must come in turn. Decimals may differ slightly, as between machines."""
    rest = " ".join(printed.split())
    for part in (" ".join(part.split()) for part in shown.split("...")):
        found = re.search(f"({DECIMAL})".join(map(re.escape, re.split(DECIMAL, part))), rest)
        assert found, f"{part}\nis not in\n{rest}"
        numbers = [list(map(float, texts)) for texts in (found.groups(), re.findall(DECIMAL, part))]
        assert numbers[0] == pytest.approx(numbers[1], abs=0.03, rel=0.03), part
        rest = rest[found.end() :]


@pytest.mark.filterwarnings("ignore::loadstone.errors.LoadstoneWarning")
@pytest.mark.parametrize("page", [page for page in TEXTS if blocks_of(page)])
def test_examples_run_and_print_what_is_shown(page, example_files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    names, printed = {}, ""
    for number, (kind, block) in enumerate(blocks_of(page), 1):
        if kind == "text":
            assert_shows(block, printed)
        elif kind == "sh":
            run_commands(block)
        else:
            exec(compile(block, f"{page}, block {number}", "exec"), names)
        printed = capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in TEXTS if "/" not in page])
def test_links_from_outside_the_site_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", TEXTS[page])
    assert [target for target in targets if not (ROOT / target).exists()] == []


def public_objects():
    yield from ((f"plot.{name}", getattr(ls.plot, name)) for name in ls.plot.__all__)
    yield from ((name, getattr(ls, name)) for name in ls.__all__ if name != "plot")


def test_the_reference_has_every_name_option_and_file():
    names = [f"::: loadstone.{name}\n" for name, _ in public_objects()]
    flags = {(each.secondary_opts or each.opts)[0] for command in app.commands.values() for each in command.params}
    files = [f"`{name}.tsv`" for name, table in declared(Results).items() if table.file]
    for page, wanted in (("api", names), ("cli", [x for x in flags if x.startswith("--")]), ("outputs", files)):
        assert [text for text in wanted if text not in TEXTS[f"docs/{page}.md"]] == []


def with_methods(name, public):
    yield name, public
    for member, method in inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else ():
        if not member.startswith("_") and method.__module__.startswith("loadstone"):
            yield f"{name}.{member}", method


def test_numpydoc_finds_a_description_of_every_public_parameter():
    lacking = {}
    for name, public in (each for pair in public_objects() for each in with_methods(*pair)):
        if not (inspect.isclass(public) and issubclass(public, Exception)):
            doc = NumpyDocString(inspect.getdoc(public))
            entries = [entry.name for entry in doc["Parameters"] + doc["Attributes"] if entry.desc]
            lacking[name] = {*inspect.signature(public).parameters} - {"self", *re.findall(r"\w+", " ".join(entries))}
    assert {"analyze", "FactorAnalysis.fit", "plot.variance"} <= lacking.keys()
    assert {name: parameters for name, parameters in lacking.items() if parameters} == {}
