"""The command line. Nothing heavy is imported until a command runs."""

import gc

from loadstone.cli.commands import main

__all__ = ["main", "program"]

_OBJECTS_PER_COLLECTION = 200_000


def program() -> None:
    """Run `main` as a process of its own.

    Imports make many objects and little garbage. Searching those for cycles, as they are made and again at the exit,
    would take a tenth of a small run.
    """
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        main()
    finally:
        gc.freeze()
