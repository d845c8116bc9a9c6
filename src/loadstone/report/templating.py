"""The templates of the page and the notebook view. They escape every value."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from loadstone.errors import counted, examples
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.report.figures.grades import GRADES
from loadstone.report.labels import decimal, percent, probability, shortened, whole
from loadstone.report.link_words import link_details, link_direction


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
    )
    shown = (counted, examples, link_details, link_direction, decimal, percent, probability, shortened, whole)
    environment.filters |= {function.__name__: function for function in shown}
    environment.globals |= {"GRADES": GRADES, "SIGNIFICANT": SIGNIFICANT}
    return environment
