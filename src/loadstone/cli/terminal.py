"""Text and progress on the terminal. Whatever came from a user's file is shown, and never obeyed."""

import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from loadstone import progress

_LONG_SECONDS = 1.0  # work shows only once it has taken this long
_UNBROKEN = 10_000  # columns; a file or a pipe gets whole lines, which can be searched
_DIRECTION_MARKS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def console(stderr: bool = False) -> Console:
    """Return a console that reads no markup."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNBROKEN
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object, style: str = "") -> Text:
    """Return `text` with its control characters spelt out, so that none can steer the terminal."""

    def shown(character: str) -> str:
        steers = (
            unicodedata.category(character) in ("Cc", "Cs") or unicodedata.bidirectional(character) in _DIRECTION_MARKS
        )
        return character.encode("unicode_escape").decode() if steers else character

    return Text("".join(map(shown, str(text))), style)


def complain(message: str) -> None:
    """Print an error."""
    for line in message.split("\n"):
        console(stderr=True).print(plain(line, "red"), soft_wrap=True)


@contextmanager
def progress_shown() -> Iterator[None]:
    """Show a bar for each long task inside this context, if there is a terminal to show it on."""
    if not sys.stderr.isatty():
        yield
        return
    columns = TextColumn("{task.description:28}", markup=False), BarColumn(30), TimeElapsedColumn()
    bars = _LongTasks(*columns, console=console(stderr=True), transient=True, refresh_per_second=5)
    with bars, progress.reported_to(bars.task):
        yield


class _LongTasks(Progress):
    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        identifier = self.add_task(description, total=total)
        try:
            yield partial(self.advance, identifier)
        finally:
            self.remove_task(identifier)

    def get_renderables(self) -> Iterator[RenderableType]:
        yield self.make_tasks_table(task for task in self.tasks if (task.elapsed or 0) > _LONG_SECONDS)
