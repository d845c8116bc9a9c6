"""The names of factors and modules in a sentence, as links to their places on the page."""

import re
from collections.abc import Collection

from markupsafe import Markup, escape

from loadstone.results import Results

_NAME = re.compile(r"(?<![\w./:-])([FM][0-9]+)(?![\w/-]|\.\w)")
_SUBJECT = re.compile(r"^(?:Module )?([FM][0-9]+)(?=[ :])")
_FLAG = re.compile(r"(?<= )--[a-z][a-z-]{1,20}\b")


def anchors(results: Results, factors: Collection[str]) -> set[str]:
    """Return the names to link in the verdict: `factors` and the modules, unless it may use one in another sense."""
    table = results.factors
    theirs = [*results.traits.columns, *table["made_by"], *table["best_gene_set"]]
    theirs += results.run.get("one_group_factors", {}).values()
    return {*factors, *results.modules["module"]} - set(_NAME.findall(" ".join(map(str, theirs))))


def linked(sentence: str, names: Collection[str], only_subject: bool = False) -> Markup:
    """Return `sentence` with links. One that names genes should link `only_subject`: F2 and F8 are genes too."""
    parts, done = [], 0
    for found in (_SUBJECT if only_subject else _NAME).finditer(sentence):
        if found[1] in names:
            parts += [_with_flags(sentence[done : found.start(1)]), Markup('<a href="#{0}">{0}</a>').format(found[1])]
            done = found.end(1)
    return Markup().join([*parts, _with_flags(sentence[done:])])


def _with_flags(text: str) -> Markup:
    """Keep each option on one line, which might otherwise break between its dashes."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(text))))
