"""What to call each feature, from the symbols and descriptions that stand beside its id."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

# Headings in lower case, without spaces or punctuation. Earlier ones are preferred.
_SYMBOLS = (
    r"(gene|hgnc|hugo|mgi|approved|official)*symbols?",
    r"(external|associated|ucscref|pg)?(gene|feature)(short)?names?",
    r"(pg|ilmn)?genes?|name",
)
_DESCRIPTIONS = (
    r"(pg)?(first)?(gene|protein|feature|transcript)?(descriptions?|title|definition|product)",
    r"(pg)?(protein|metabolite|compound|chemical|lipid|approved|full)names?",
)
_BLANK = frozenset(["", "-", "---", "na", "n/a"])
# A key before a description, and the source that Ensembl or the fields that UniProt put after it.
_BOILERPLATE = re.compile(r"^[A-Z ]+ = | \[Source:.*| OS=.*")
_LIST = re.compile(r" ?(?:;|///) ?")
_CODE_DIGITS = 3  # the median id of an accession or a probe has so many, and the median gene symbol has one
_MOST_NAMESAKES = 10  # a description that more features share, such as "hypothetical protein", names none of them
_NAME_WIDTH = 40  # characters


def display_names(annotations: pd.DataFrame) -> np.ndarray:
    """Return each feature's symbol; or else, if ids are only codes, the opening of its description; or else its id."""
    ids = annotations.index.to_numpy(dtype=object)
    symbols = [_each_once(column) for column in _columns(annotations, _SYMBOLS)]
    sources = [*symbols, *map(_as_names, _columns(annotations, _DESCRIPTIONS))] if _are_codes(ids) else symbols[:1]
    names = ids.copy()
    for source in reversed(sources):
        names = np.where((source == "") | (source == ids), names, source)
    return names


def descriptions(annotations: pd.DataFrame) -> list[str]:
    """Return what a column such as "description" says of each feature, or empty text."""
    texts = next(_columns(annotations, _DESCRIPTIONS), [""] * len(annotations))
    return [text and _BOILERPLATE.sub("", text) for text in texts]


def is_made_of(name: str, description: str) -> bool:
    """Tell whether a feature's display name is its description, or the opening of that."""
    whole = _as_name(description)
    return bool(whole) and name in (whole, _opening(whole, _NAME_WIDTH))


def _opening(text: str, width: int) -> str:
    """Return as many whole words as fit in `width` characters."""
    if len(text) <= width:
        return text
    words = text[:width].rpartition(" ")[0]
    return (words if len(words) > width // 2 else text[: width - 1]).rstrip(" ,;(") + "…"


def _columns(annotations: pd.DataFrame, headings: tuple[str, ...]) -> Iterator[list[str]]:
    for heading in headings:
        for label, column in annotations.items():
            if re.fullmatch(heading, re.sub(r"[\W_]", "", str(label).lower())) and column.dtype.kind == "O":
                yield [x if isinstance(x, str) and x.lower() not in _BLANK else "" for x in column.tolist()]


def _are_codes(ids: np.ndarray) -> bool:
    some = ids[:: len(ids) // 1000 + 1]
    return bool(np.median([sum(map(str.isdigit, str(name))) for name in some]) >= _CODE_DIGITS)


def _each_once(symbols: list[str]) -> np.ndarray:
    """Arrays list a probe's gene once for each transcript."""
    once = {text: ";".join(dict.fromkeys(_LIST.split(text))) for text in set(symbols)}
    return np.array([once[text] for text in symbols], dtype=object)


def _as_names(texts: list[str]) -> np.ndarray:
    whole = {text: _as_name(text) for text, count in Counter(texts).items() if count <= _MOST_NAMESAKES}
    short = {text: _opening(name, _NAME_WIDTH) for text, name in whole.items()}
    uses = Counter(short.values())
    names = {text: name if uses[name] == 1 else whole[text] for text, name in short.items()}
    return np.array([names.get(text, "") for text in texts], dtype=object)


def _as_name(description: str) -> str:
    return _BOILERPLATE.sub("", description).replace(", ", " ")  # a comma would split it in a list of names
