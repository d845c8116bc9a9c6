"""The commands and their options. `actions.py` does the work."""

import errno
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from loadstone import __version__
from loadstone.cli.view_arguments import by_view, matrices
from loadstone.errors import InputError
from loadstone.options import BY_VIEW, Flag, Options, declared

_REFUSED, _INTERRUPTED = 2, 130
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_READING = ("samples", "sample_id_column", "samples_in", "layer")  # the options that new samples take too

Command = Callable[..., None]

_matrices = click.argument(
    "matrix", metavar="[VIEW=]MATRIX...", nargs=-1, required=True, callback=lambda context, _, words: matrices(words)
)


def _out(metavar: str, what: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("--out", type=Path, metavar=metavar, help=what, **(settings or {"required": True}))


def _with_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these fields of `Options`, or all of them, as its ``**options``."""

    def decorate(command: Command) -> Command:
        for name, flag in reversed(declared(Options).items()):
            if name in names or not names:
                command = _option(name, flag)(command)
        return command

    return decorate


def _option(name: str, flag: Flag) -> Callable[[Command], Command]:
    spelling, settings = flag.name or f"--{name.replace('_', '-')}", {"default": getattr(Options, name)}
    if flag.parse is bool:
        spelling += f"/--no-{spelling[2:]}"
    elif flag.parse == list[str]:
        settings |= {"multiple": True, "callback": lambda context, option, values: list(values) or None}
    elif name in BY_VIEW:
        default, flag = settings.pop("default"), replace(flag, metavar=f"[VIEW=]{flag.metavar}")
        settings |= {"multiple": True, "default": [] if default is None else [default]}
        settings["callback"] = lambda context, option, words: by_view(words, flag.parse)
    else:
        settings["type"] = flag.parse
    return click.option(spelling, name, metavar=flag.metavar, help=flag.help, **settings)  # type: ignore[arg-type]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    app(words, prog_name="loadstone", obj=words)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, message="loadstone %(version)s")
def app() -> None:
    """Find the shared variation in a matrix of measurements, and say which of it can be trusted."""


@app.command()
@_out("DIR", "The folder for the results.", default="loadstone-demo")
@click.pass_obj
def demo(words: list[str], out: Path) -> None:
    """Analyse the Golub leukaemia study, which is included."""
    with _actions() as actions:
        actions.demo(out, words)


@app.command()
@_matrices
@_out("DIR", "The folder for the results.")
@click.option("--report/--no-report", default=True, help="Write report.html.")
@_with_options()
@click.pass_obj
def fit(words: list[str], matrix: Any, out: Path, report: bool, **options: Any) -> None:
    """Fit factors, check them, and write tables and a report.

    MATRIX is delimited text, xlsx, Parquet, npy, h5ad, h5mu, a Zarr store or a 10x folder. Several assays of the same
    samples are views: rna=A.tsv meth=B.tsv. An option with [VIEW=] is for all of them or one, and may be repeated.
    """
    with _actions() as actions:
        actions.fit(Options(matrix, **options), out, words, report=report)


@app.command()
@click.argument("results", type=Path, metavar="DIR")
@_matrices
@_out("SCORES.tsv", "The file for the scores: .tsv or .csv, and then .gz if wanted.")
@click.option("--misfit", is_flag=True, help="Add misfit and poor_fit, which also flags cells of a new type.")
@click.option("--embedding", is_flag=True, help="Weight each score by its factor's size, for distances and neighbours.")
@_with_options(*_READING)
def project(results: Path, matrix: Any, out: Path, **options: Any) -> None:
    """Score new samples with the model that `fit` wrote to DIR."""
    with _actions() as actions:
        actions.project(results, matrix, out, **options)


@app.command()
@click.argument("results", type=Path, metavar="DIR")
@_matrices
@_out("FILE", "The file for the matrix: .tsv or .csv, and then .gz if wanted.")
@_with_options(*_READING)
def impute(results: Path, matrix: Any, out: Path, **options: Any) -> None:
    """Write the preprocessed matrix with its gaps filled.

    With several views, write every sample in each of them, with the view's name before the ending of FILE.
    """
    with _actions() as actions:
        actions.impute(results, matrix, out, **options)


@app.command()
@click.argument("results", type=Path, metavar="DIR")
@_matrices
@_out("FILE", "The file for the matrix: .tsv or .csv, and then .gz if wanted.")
@click.option("--remove", default="all", metavar="all|technical|none|F1,F3", help="The factors to remove.")
@_with_options(*_READING)
def correct(results: Path, matrix: Any, out: Path, **options: Any) -> None:
    """Write the preprocessed matrix without factors and covariates.

    With several views, write each that is given, with the view's name before the ending of FILE.
    """
    with _actions() as actions:
        actions.correct(results, matrix, out, **options)


@app.command()
@click.argument("first", type=Path, metavar="DIR")
@click.argument("second", type=Path, metavar="DIR")
def compare(first: Path, second: Path) -> None:
    """Match the factors of two folders that `fit` wrote."""
    with _actions() as actions:
        actions.compare(first, second)


@contextmanager
def _actions() -> Iterator[Any]:
    """Load the code that does the work, and end its expected failures with a message and a status."""
    from loadstone.cli.terminal import complain
    from loadstone.memory import spare_address_space

    spare_address_space()
    try:
        yield import_module("loadstone.cli.actions")
    except BrokenPipeError:
        raise  # the reader of our output has gone, and Click leaves quietly
    except InputError as error:
        complain(f"Error: {error}")
        sys.exit(_REFUSED)
    except OSError as error:
        remedy = " Free some space, raise the limit, or choose another place with --out." * (error.errno in _NO_ROOM)
        complain(f"Error: {error.strerror or error}{f' ({error.filename})' if error.filename else ''}.{remedy}")
        sys.exit(_REFUSED)
    except MemoryError:
        complain(
            "Error: Out of memory. Fit fewer factors (--factors) or features (--top). "
            "A matrix in .h5ad, .zarr or .npy is read in blocks."
        )
        sys.exit(_REFUSED)
    except KeyboardInterrupt:
        complain("Interrupted.")
        sys.exit(_INTERRUPTED)
