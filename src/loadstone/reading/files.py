"""Opening files, and saying plainly why one cannot be read."""

import io
import math
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from loadstone import notes
from loadstone.errors import InputError, examples
from loadstone.memory import require_memory

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_JUDGED_BYTES = 2**23  # a file's need of memory is estimated from this many
_WAY_OUT = "Save it as .h5ad, .zarr or .npy, which are read from disk in blocks."


@contextmanager
def explained(path: Path, kind: str) -> Iterator[None]:
    """Turn a failure to read `path` as `kind` into an `InputError`.

    Parsers raise nearly any class on a damaged file, so all count. Enclose only the parser's own work.
    """
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty. Export or download it again.")
        yield
    except (InputError, MemoryError, ImportError, Warning):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist. Check the path.") from None
    except BlockingIOError:
        raise InputError(f"{path} is locked by a program that has it open for writing. Close it there.") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path and its rights.") from None
    except Exception as error:
        cause = f"{path} is cut off, damaged or not {kind} ({str(error)[:200]})"
        raise InputError(f"{cause}. Export or download it again.") from error


def is_hidden(name: str) -> bool:
    """Whether a file is the system's and not the user's, as the ``._`` files are that macOS puts beside all others."""
    return Path(name).name.startswith(".")


def unpacked(stored: BinaryIO) -> BinaryIO:
    """Return a stream of what `stored` holds, however that is compressed."""
    from xopen import xopen

    return xopen(stored, "rb", threads=0)


def stored_bytes(path: Path) -> io.BytesIO:
    """Return the bytes of a file, or of the one file in a zip archive."""
    if path.suffix.lower() != ".zip":
        require_memory(2 * path.stat().st_size, f"Reading {path}", _WAY_OUT)
        return io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        files = [file for file in archive.infolist() if not file.is_dir() and not is_hidden(file.filename)]
        if len(files) != 1:
            names = examples([file.filename for file in files]) or "no file"
            raise InputError(f"{path} holds {names}. Unpack it, and give the one file or folder to read.")
        require_memory(2 * files[0].file_size, f"Reading {path}", _WAY_OUT)
        return io.BytesIO(archive.read(files[0]))


def read_text(path: Path) -> str:
    """Return the text of a file, which may be compressed, with a line feed for every line end."""
    from charset_normalizer import from_bytes

    # With one byte to judge the language by, it takes the first encoding that is valid, and never a likelier one.
    decoded = from_bytes(
        _content(path), steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(
            f"{path} holds binary data, or text that is not UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
            'If it is a table, save it as "CSV UTF-8" or as .xlsx. If it is an archive, unpack it first.'
        )
    if decoded.encoding == "cp1252":
        notes.remark("reading", f"Read {path.name} as Western European text from Windows, since it is not UTF-8.")
    del decoded  # and the bytes with it
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # macOS stores an accent apart from its letter; ids must match either way.
    return unicodedata.normalize("NFC", text)


def _content(path: Path) -> bytes:
    """Return a file's bytes, unpacked. One that cannot be parsed in the free memory is refused after its first part."""
    with explained(path, "a text file"):
        stored = stored_bytes(path)
        size, stream = len(stored.getvalue()), unpacked(stored)
        if len(start := stream.read(_JUDGED_BYTES)) == _JUDGED_BYTES:
            # The text is held twice, as lines and as rows of cells; each number takes 8 bytes and each line about 200.
            part = start[: len(start) // 32]
            needed = 32 * (2 * len(part) + 8 * max(map(part.count, b"\t,; ")) + 200 * part.count(b"\n"))
            require_memory(needed * size / stored.tell(), f"Reading {path} as text", _WAY_OUT)
        return stored.getvalue() if stream is stored else start + stream.read()
