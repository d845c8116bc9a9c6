"""The commands and their options. `actions.py` does the work."""

import errno
import inspect
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from inspect import Parameter
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

import typer
from typer import Argument, Option

from loadstone import __version__
from loadstone.errors import InputError
from loadstone.options import Options, declared

_REFUSED, _INTERRUPTED = 2, 130
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)

# Plain help starts several times as fast as Rich's.
app = typer.Typer(
    help="Find the shared variation in a matrix of measurements, and say which of it can be trusted.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Matrix = Annotated[
    Path, Argument(metavar="MATRIX", help="Delimited text, xlsx, Parquet, npy, h5ad, a Zarr store or a 10x folder.")
]
Results = Annotated[Path, Argument(metavar="DIR", help="A folder that `fit` wrote.")]
MatrixFile = Annotated[
    Path, Option(metavar="FILE", help="The file for the matrix: .tsv or .csv, and then .gz if wanted.")
]
Folder = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]


def _with_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these fields of `Options`, or all of them, as its ``**options``."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name, flag in declared(Options).items():
            if name in names or not names:
                kind, parser = (flag.parse, None) if isinstance(flag.parse, type | GenericAlias) else (str, flag.parse)
                spelling = [flag.name] if flag.name else []
                option = Option(getattr(Options, name), *spelling, metavar=flag.metavar, help=flag.help, parser=parser)
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    app(words, prog_name="loadstone", obj=words)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"loadstone {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command()
def demo(context: typer.Context, out: Folder = Path("loadstone-demo")) -> None:
    """Analyse the Golub leukaemia study, which is included."""
    with _actions() as actions:
        actions.demo(out, context.obj)


@app.command()
@_with_options()
def fit(
    context: typer.Context,
    matrix: Matrix,
    out: Folder,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    **options: Any,
) -> None:
    """Fit factors, check them, and write tables and a report."""
    with _actions() as actions:
        actions.fit(Options(matrix, **options), out, context.obj, report=report)


@app.command()
@_with_options("samples", "sample_id_column", "samples_in", "layer")
def project(
    results: Results,
    matrix: Matrix,
    out: Annotated[
        Path, Option(metavar="SCORES.tsv", help="The file for the scores: .tsv or .csv, and then .gz if wanted.")
    ],
    misfit: Annotated[bool, Option("--misfit", help="Add the columns misfit and poor_fit.")] = False,
    **options: Any,
) -> None:
    """Score new samples with a fitted model."""
    with _actions() as actions:
        actions.project(results, matrix, out, misfit=misfit, **options)


@app.command()
@_with_options("samples", "sample_id_column", "samples_in", "layer")
def impute(results: Results, matrix: Matrix, out: MatrixFile, **options: Any) -> None:
    """Write the preprocessed matrix with its gaps filled."""
    with _actions() as actions:
        actions.impute(results, matrix, out, **options)


@app.command()
def compare(first: Results, second: Results) -> None:
    """Match the factors of two fits."""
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
        raise  # the reader of our output has gone, and Typer leaves quietly
    except InputError as error:
        complain(f"Error: {error}")
        raise typer.Exit(_REFUSED) from None
    except OSError as error:
        remedy = " Free some space, raise the limit, or choose another place with --out." * (error.errno in _NO_ROOM)
        complain(f"Error: {error.strerror or error}{f' ({error.filename})' if error.filename else ''}.{remedy}")
        raise typer.Exit(_REFUSED) from None
    except MemoryError:
        complain(
            "Error: Out of memory. Fit fewer factors (--factors) or features (--top). "
            "A matrix in .h5ad, .zarr or .npy is read in blocks."
        )
        raise typer.Exit(_REFUSED) from None
    except KeyboardInterrupt:
        complain("Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None
