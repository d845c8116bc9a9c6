"""Data as compressed text for the page. Base64 holds no markup, so nothing in it can end its element."""

import base64
import json
import zlib
from typing import Any

import numpy as np

_DIGITS = 4  # significant ones: more than a plot or its hover text shows
_LEVEL = 2  # higher levels save a tenth of the size and take several times as long


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, _LEVEL)).decode("ascii")


def pack_json(value: Any) -> str:
    """Pack plain values and NumPy arrays. What is not finite in an array becomes null."""
    return pack(json.dumps(value, default=_rounded, separators=(",", ":"), allow_nan=False).encode())


def _rounded(values: np.ndarray) -> Any:
    if values.dtype.kind != "f":
        return values.tolist()
    finite = np.isfinite(values)
    numbers = np.where(finite, values, 0).astype(np.float64)
    # The spread sets the last digit of values far from zero, such as years.
    sizes = np.minimum(np.abs(numbers), np.ptp(values[finite]) or np.inf) if finite.any() else numbers
    shift = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(sizes, 1e-100))))
    return np.where(finite, np.round(numbers * shift) / shift, np.array(None)).tolist()
