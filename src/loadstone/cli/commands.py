"""The commands and their options. `actions.py` does the work."""

import errno
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from loadstone import __version__
from loadstone.errors import InputError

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
Folder = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]
Samples = Annotated[Path | None, Option(metavar="SHEET", help="The samples' traits, joined by id.")]
SamplesIn = Annotated[str | None, Option(metavar="rows|columns", help="Where the samples are, if nothing shows it.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="An AnnData's layer, a worksheet or a 10x feature type.")]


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
def fit(
    context: typer.Context,
    matrix: Matrix,
    out: Folder,
    factors: Annotated[str, Option(metavar="N|auto", help="The number of factors.")] = "auto",
    rotation: Annotated[
        str, Option(metavar="R", help="varimax, quartimax, promax, oblimin, geomin or none. auto is varimax.")
    ] = "auto",
    penalty: Annotated[
        str | None, Option(metavar="P", help="ridge, lasso, elastic-net, mcp or adaptive. Else maximum likelihood.")
    ] = None,
    strength: Annotated[str, Option(metavar="S", help="The penalty's strength: a number, auto, cv or bic.")] = "auto",
    standardize: Annotated[bool, Option(help="Give each feature unit variance.")] = True,
    samples: Samples = None,
    features: Annotated[Path | None, Option(metavar="SHEET", help="The features' names, joined by id.")] = None,
    samples_in: SamplesIn = None,
    transform: Annotated[
        str, Option(metavar="T", help="counts or intensities (normalise, then log), log, none, or auto to choose.")
    ] = "auto",
    min_detected: Annotated[
        float | None, Option(metavar="SHARE", help="Keep features that are detected in this share of the samples.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", help="Fit only the N most variable features.")] = None,
    layer: Layer = None,
    covariates: Annotated[str | None, Option(metavar="A,B", help="Traits whose effects are removed first.")] = None,
    categorical: Annotated[str | None, Option(metavar="A,B", help="Traits whose numbers are categories.")] = None,
    sample_noise: Annotated[
        str, Option(metavar="auto|equal|estimate", help="Estimating gives noisy samples less weight.")
    ] = "auto",
    gene_sets: Annotated[Path | None, Option(metavar="GMT", help="Gene sets to test each factor against.")] = None,
    splits: Annotated[int, Option(metavar="N", help="Splits into halves, to measure replication. 0 skips it.")] = 25,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    seed: Annotated[int, Option(metavar="N", help="Seeds every random choice.")] = 0,
    device: Annotated[str, Option(metavar="D", help="cpu, or cuda to fit on a GPU.")] = "cpu",
    scheduler: Annotated[str | None, Option(metavar="URL", help="A Dask scheduler, to fit on its workers.")] = None,
) -> None:
    """Fit factors, check them, and write tables and a report."""
    options = {
        "n_factors": _number_or_word(factors, int),
        "rotation": rotation,
        "penalty": penalty,
        "strength": _number_or_word(strength, float),
        "standardize": standardize,
        "samples": samples,
        "features": features,
        "samples_in": samples_in,
        "transform": transform,
        "min_detected": min_detected,
        "top": top,
        "layer": layer,
        "covariates": covariates,
        "categorical": categorical,
        "sample_noise": sample_noise,
        "gene_sets": gene_sets,
        "n_splits": splits,
        "random_state": seed,
        "device": device,
        "scheduler": scheduler,
    }
    with _actions() as actions:
        actions.fit(matrix, out, options, context.obj, report=report)


@app.command()
def project(
    results: Results,
    matrix: Matrix,
    out: Annotated[
        Path, Option(metavar="SCORES.tsv", help="The file for the scores: .tsv or .csv, and then .gz if wanted.")
    ],
    samples: Samples = None,
    samples_in: SamplesIn = None,
    layer: Layer = None,
    misfit: Annotated[bool, Option("--misfit", help="Add the columns misfit and poor_fit.")] = False,
) -> None:
    """Score new samples with a fitted model."""
    with _actions() as actions:
        actions.project(results, matrix, out, samples=samples, samples_in=samples_in, layer=layer, misfit=misfit)


@app.command()
def compare(first: Results, second: Results) -> None:
    """Match the factors of two fits."""
    with _actions() as actions:
        actions.compare(first, second)


def _number_or_word(text: str, kind: type) -> Any:
    try:
        return kind(text)
    except ValueError:
        return text  # the library knows which words are allowed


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
