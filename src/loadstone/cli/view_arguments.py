"""Arguments that may belong to a view: NAME=FILE, and an option's VIEW=VALUE."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from loadstone.options import Unnamed

_NAME = r"[^:/\\=,]+"


def matrices(words: Sequence[str]) -> Path | dict[str, Path]:
    """Return the one bare path, or else each view's by name. A bare path among others is named by its stem."""
    pairs = [_split(word) for word in words]
    if len(pairs) == 1 and pairs[0][0] is None:
        return Path(words[0])
    named: dict[str, Path] = {}
    for name, path in pairs:
        if (name := name or Unnamed.of(path)) in named:
            raise click.BadParameter(f"two views are called {name!r}. Give each a name of its own, as NAME=FILE.")
        named[name] = Path(path)
    return named


def by_view(words: Sequence[Any], parse: Callable[[str], Any]) -> Any:
    """Return an option's one value, or else a dict by view, in which None stands for all the other views."""
    pieces = (piece for word in words for piece in _pieces(str(word)))
    try:
        values = {name: parse(value) for name, value in map(_split, pieces)}
    except ValueError as error:
        raise click.BadParameter(f"{error}. Give VALUE, or VIEW=VALUE.") from None
    return values if set(values) - {None} else values.get(None)


def _pieces(word: str) -> list[str]:
    """Cut ``rna=A,meth=B`` up."""
    return [word] if os.path.lexists(word) else re.split(rf",(?={_NAME}=)", word)


def _split(word: str) -> tuple[str | None, str]:
    """Return the name, if there is one, and the rest. A file that exists is never cut, whatever it is called."""
    match = None if os.path.lexists(word) else re.fullmatch(rf"({_NAME})=(.+)", word, re.DOTALL)
    return (match[1], match[2]) if match else (None, word)
