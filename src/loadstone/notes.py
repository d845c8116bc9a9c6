"""The one channel for all that a step has to say. Whoever wants the notes collects them; the library never prints."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal

from loadstone.errors import ConvergenceWarning, InputError, LoadstoneWarning

# What was decided or done; what a check found in the data; what may make the result wrong.
Level = Literal["remark", "finding", "warning"]
PREPROCESSING = ("appearance", "step", "preprocessing")  # the kinds of note about the values
SET_ASIDE = "set aside"


@dataclass(frozen=True, slots=True)
class Note:
    """A sentence or two for the reader. Programs go by `kind` and `level`, and never by the words.

    These kinds say where a note is shown. Any other names what was found, such as "noisy samples".

    - "reading": how a file was read, or a sheet joined.
    - "appearance": what the values look like.
    - "step": something that was done to the values, told without a subject: "Took logarithms."
    - "preprocessing": anything else about the values that a paper's methods should say.
    - "subsample": which part of the data a step used.
    - "set aside": no sentence, but why its samples and features were left out. These make `Results.set_aside`.
    """

    kind: str
    text: str
    level: Level = "remark"
    samples: tuple[str, ...] = ()
    features: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text


# The lists that are being filled, outermost first, and whether a warning goes on to Python's own machinery.
_listeners: ContextVar[tuple[tuple[list[Note], ...], bool]] = ContextVar("note_listeners", default=((), True))


def tell(note: Note) -> None:
    """Give a note to those who collect. A warning that nobody holds back is raised as a `LoadstoneWarning`."""
    lists, raises = _listeners.get()
    for notes in lists:
        if all(note != known if note.kind == SET_ASIDE else note.text != known.text for known in notes):
            notes.append(note)
    if raises and note.level == "warning":
        warnings.warn(note.text, ConvergenceWarning if note.kind.endswith("convergence") else LoadstoneWarning, 4)


def remark(kind: str, text: str) -> None:
    """Tell of a decision."""
    tell(Note(kind, text))


def warn(kind: str, text: str, *, samples: Iterable[object] = (), features: Iterable[object] = ()) -> None:
    """Tell of a result that is usable but doubtful. A kind that ends in "convergence" is a `ConvergenceWarning`."""
    tell(Note(kind, text, "warning", tuple(map(str, samples)), tuple(map(str, features))))


def set_aside(reason: str, *, samples: Iterable[object] = (), features: Iterable[object] = ()) -> None:
    """List the ids that a step leaves out, and why: "it is constant". Tell the reader in a further note."""
    note = Note(SET_ASIDE, reason, samples=tuple(map(str, samples)), features=tuple(map(str, features)))
    if note.samples or note.features:
        tell(note)


@contextmanager
def about(view: str) -> Iterator[None]:
    """Name a view, if it has a name, in all that is told or refused inside this context."""
    if not view:
        yield
        return
    try:
        with collected() as told:
            yield
    except InputError as error:
        raise type(error)(f"{view}: {error}") from None
    for note in told:
        tell(replace(note, text=f"{view}: {note.text}", features=tuple(f"{view}:{each}" for each in note.features)))


@contextmanager
def collected(*, pass_on: bool = False) -> Iterator[list[Note]]:
    """Give a list that receives each distinct note from inside this context. Nobody else hears it, unless `pass_on`."""
    notes: list[Note] = []
    outer, raises = _listeners.get() if pass_on else ((), False)
    token = _listeners.set(((*outer, notes), raises))
    try:
        yield notes
    finally:
        _listeners.reset(token)
