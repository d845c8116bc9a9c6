"""Opening files, and saying plainly why one cannot be read."""

import io
import unicodedata
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xopen import xopen

from loadstone.errors import InputError
from loadstone.memory import require_memory

_JUDGED_CHARACTERS = 2**23  # a file's need of memory is estimated from this many
_WAY_OUT = "Save it as .h5ad, .zarr or .npy, which are read from disk in blocks."


@contextmanager
def explained(path: Path, kind: str, faults: type[Exception] = Exception) -> Iterator[None]:
    """Turn a failure to read `path` as `kind` into an `InputError`.

    Parsers of binary formats raise nearly any class on a damaged file, so by default all count as `faults`.
    """
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty. Export or download it again.")
        yield
    except (InputError, MemoryError, Warning):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist. Check the path.") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path and its rights.") from None
    except faults as error:
        cause = f"{path} is cut off, damaged or not {kind} ({str(error)[:200]})"
        raise InputError(f"{cause}. Export or download it again.") from error


def text_lines(path: Path) -> list[str]:
    """Return the lines of a text file, which may be compressed, without their line ends."""
    not_text = (
        f"{path} is not text in UTF-8, nor in UTF-16 with a byte-order mark. If it is a table, save it as "
        '"CSV UTF-8" or as .xlsx. If it is an archive, unpack it first.'
    )
    with explained(path, "a text file"), path.open("rb") as named:
        raw = open(named.fileno(), "rb", closefd=False)  # noqa: SIM115  # given no name, xopen goes by the content
        stream: Any = xopen(raw, "rb", threads=0)
        encoding = "utf-16" if stream.peek(2)[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
        try:
            with io.TextIOWrapper(stream, encoding=encoding) as text:
                lines = text.readlines(_JUDGED_CHARACTERS)
                if len(start := "".join(lines)) >= _JUDGED_CHARACTERS and raw.seekable():
                    needed = _bytes_to_parse(start) * path.stat().st_size / raw.tell()
                    require_memory(needed, f"Reading {path} as text", _WAY_OUT)
                lines += text.readlines()
        except UnicodeError:
            raise InputError(not_text) from None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(f"Line {number:,} holds binary data, so {not_text}")
        # macOS stores an accent apart from its letter; ids must match either way.
        lines[number - 1] = unicodedata.normalize("NFC", line.removesuffix("\n"))
    return lines or [""]


def _bytes_to_parse(text: str) -> int:
    """The text is held twice, as lines and as rows of cells; each number takes 8 bytes and each line about 200."""
    return 2 * len(text) + 8 * max(text.count(separator) for separator in "\t,; ") + 200 * text.count("\n")
