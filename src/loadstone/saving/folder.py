"""Replacing a folder's results all at once, without touching any file that is not ours.

run.json lists the checksum of each file that was written with it. A file is ours only while it still has that
checksum, so a table that someone has since edited is theirs.

Many files cannot be moved at once. So the earlier tables go first, model.npz is replaced in one step, and the new
tables come last: after a kill the folder loads, and holds no mix of two runs.
The next load or save finishes the moves.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from loadstone.errors import InputError, examples
from loadstone.numerics.threads import in_threads

RECORD, MODEL = "run.json", "model.npz"
_PROGRAM = "loadstone"
_STAGING, _LOCK = ".loadstone-unfinished-", ".loadstone-lock"

Writer = Callable[[Path], object]


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and checksums of a folder's files."""
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file())
        listing = "".join(f"{checksum(each)}  {each.relative_to(path).as_posix()}\n" for each in files)
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_free(folder: Path, names: Iterable[str], inputs: Collection[Path] = ()) -> None:
    """Refuse `folder` unless files of these `names` can be written there at no loss. Nothing is created."""
    require_writable(folder)
    if folder.is_dir():
        with _locked(folder):
            _require_no_loss(folder, names, inputs)


def _require_no_loss(folder: Path, names: Iterable[str], inputs: Collection[Path]) -> None:
    ours = own_files(folder, inputs)
    if foreign := [name for name in (*names, RECORD) if os.path.lexists(folder / name) and name not in ours]:
        raise InputError(
            f"{folder} holds {examples(foreign)}, which the results would overwrite. Loadstone replaces only files "
            "that it wrote, that are unchanged, and that this run does not read. Move them, or choose another folder."
        )


def require_writable(folder: Path) -> None:
    """Refuse `folder` unless it is, or can be made, a folder that takes new files."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder, so nothing can be written in it. Choose another place.")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write in {existing}: {error.strerror}. Choose another place.") from None


def own_files(folder: Path, inputs: Collection[Path] = ()) -> set[str]:
    """Return the names of the files in `folder` that an earlier run wrote, that are unchanged and are no `inputs`."""
    if not folder.is_dir():
        return set()
    # A run that was killed while it swapped the files has left its record, or the earlier one, in its own folder.
    listings = [_listing(path) for path in (folder / RECORD, *folder.glob(f"{_STAGING}*/*/{RECORD}"))]
    ours = set()
    for path in folder.iterdir():
        expected = [listing[path.name] for listing in listings if path.name in listing]
        if (listings[0] if path.name == RECORD else expected) and path.is_file() and not path.is_symlink():
            is_input = any(each.exists() and path.samefile(each) for each in inputs)
            if not is_input and (path.name == RECORD or checksum(path) in expected):
                ours.add(path.name)
    return ours


def replace_results(
    folder: Path, writers: Mapping[str, Writer], record: Mapping[str, Any], inputs: Collection[Path] = ()
) -> None:
    """Write each named file and run.json, and remove our files of an earlier run. On any failure, nothing changes."""
    require_writable(folder)
    with _staging(folder) as staging:
        _finish_swaps(folder, inputs)
        _require_no_loss(folder, writers, inputs)
        (new := staging / "new").mkdir()
        checksums = list(in_threads(partial(_written, new / name, write) for name, write in writers.items()))
        listed = {"program": _PROGRAM, **record, "files": dict(zip(writers, checksums, strict=True))}
        _write_durably(new / RECORD, lambda path: path.write_text(json.dumps(listed, indent=2) + "\n"))
        _require_no_loss(folder, writers, inputs)  # writing may have taken minutes
        (staging / "old").mkdir()  # which marks the new files as whole
        _swap(folder, staging, inputs)
        for abandoned in set(folder.glob(f"{_STAGING}*")) - {staging}:
            shutil.rmtree(abandoned, ignore_errors=True)


def finish_interrupted(folder: Path) -> None:
    """Complete a save that was killed while it moved its files, if there is one and the folder may be changed."""
    if any(folder.glob(f"{_STAGING}*/old")):
        with suppress(OSError), _locked(folder):
            _finish_swaps(folder, ())


def replace_file(path: Path, write: Writer) -> None:
    """Write one file so that it appears whole or not at all."""
    with _staging(path.parent) as staging:
        _write_durably(staging / path.name, write)
        (staging / path.name).replace(path)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Lend a new folder inside `folder`, from which a move needs no copy and no space. Others wait meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder), tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder, ignore_cleanup_errors=True) as name:
        try:
            yield folder / Path(name).name
        except OSError as error:
            if error.errno and error.filename is None:  # a failed write names no file
                error.filename = str(folder.absolute())
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other processes and threads from writing results in `folder`. The system frees the lock of one that dies."""
    from filelock import FileLock

    with FileLock(folder / _LOCK):
        try:
            yield
        finally:
            with suppress(OSError):  # filelock notices if the file that it waited for has gone, and makes another
                (folder / _LOCK).unlink()


def _written(path: Path, write: Writer) -> str:
    _write_durably(path, write)
    return checksum(path)


def _write_durably(path: Path, write: Writer) -> None:
    write(path)
    with path.open("rb+") as file:  # some file systems tell of a full disk only now
        os.fsync(file.fileno())


def _finish_swaps(folder: Path, inputs: Collection[Path]) -> None:
    for staging in [old.parent for old in folder.glob(f"{_STAGING}*/old")]:
        if (staging / "new" / RECORD).exists():
            _swap(folder, staging, inputs)
        shutil.rmtree(staging, ignore_errors=True)


def _swap(folder: Path, staging: Path, inputs: Collection[Path]) -> None:
    """Make the moves that are left between the earlier results and the new ones, or else undo those that were made."""
    new, old = staging / "new", staging / "old"
    ours, listed = own_files(folder, inputs), _listing(new / RECORD)
    waiting = sorted((path.name for path in new.iterdir()), key=lambda name: (name != MODEL, name == RECORD, name))
    earlier = sorted((name for name in ours if name in waiting or name not in listed), key=lambda name: name != RECORD)
    moves = [(folder / name, old / name) for name in earlier if name != MODEL]
    moves += [(new / name, folder / name) for name in waiting if name in ours or not os.path.lexists(folder / name)]
    if MODEL in earlier:
        shutil.copy2(folder / MODEL, old / MODEL)
    try:
        _move_all(moves)
    finally:
        if MODEL in earlier and not (folder / MODEL).exists():
            (old / MODEL).replace(folder / MODEL)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise


def _listing(record: Path) -> dict[str, str]:
    """Return the checksums in a run.json, or none if it is not one of ours."""
    try:
        content = json.loads(record.read_bytes()) if record.is_file() else {}
        return dict(content["files"]) if content["program"] == _PROGRAM else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
