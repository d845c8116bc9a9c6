"""The templates of the page and the notebook view. They escape every value."""

from contextlib import suppress
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from loadstone import __version__
from loadstone.errors import counted, examples
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.report.anchors import linked
from loadstone.report.figures.grades import GRADES
from loadstone.report.labels import decimal, percent, probability, shortened, whole
from loadstone.report.link_words import link_details, link_direction
from loadstone.report.references import cited_in
from loadstone.report.terms import measure_terms, terms


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("loadstone.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=_compiled_templates(),
    )
    shown = (counted, examples, link_details, link_direction, decimal, percent, probability, shortened, whole)
    environment.filters |= {function.__name__: function for function in (*shown, cited_in, linked)}
    environment.globals |= {"GRADES": GRADES, "SIGNIFICANT": SIGNIFICANT}
    environment.globals |= {"terms": terms, "measure_terms": measure_terms}
    return environment


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling takes as long as all the rest of a page, so Jinja keeps the result in a private temporary folder."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # a full disk only costs the next run that time
            super().dump_bytecode(bucket)


def _compiled_templates() -> _CompiledTemplates | None:
    with suppress(OSError, RuntimeError):  # there is no such folder to be had
        return _CompiledTemplates(pattern=f"loadstone-{__version__}-%s.cache")
    return None
