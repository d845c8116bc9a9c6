"""Names and numbers as they are shown."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

# Characters. The page breaks the names of rows into lines, and a line of `AXIS_WIDTH` fits on a phone.
AXIS_WIDTH, COLUMN_WIDTH, SAMPLE_WIDTH, HOVER_WIDTH, ROW_WIDTH = 22, 40, 48, 70, 100

# Plotly reads tags and entities in any text, %{...} in templates, and $...$ as TeX where MathJax is loaded.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", "$": "&#36;"})
_LEAST_SHOWN = 1e-100  # the tests cap far smaller probabilities, so their digits would mean nothing
_DIGITS = re.compile(r"([0-9]{1,18})")


def shortened(name: object, width: int = HOVER_WIDTH) -> str:
    """Return at most `width` characters. Both ends stay, since ids often differ only in the last few."""
    text = str(name)
    tail = width // 4
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def label(name: object, width: int = HOVER_WIDTH) -> str:
    """Return text that Plotly shows literally."""
    return shortened(name, width).translate(_ENTITIES)


def categories(names: Iterable[object], width: int = ROW_WIDTH) -> list[str]:
    """Return labels for an axis. Repeats are numbered, or Plotly would merge them."""
    seen: Counter[str] = Counter()
    for name in names:
        first = text = label(name, width)
        while text in seen:
            seen[first] += 1
            text = f"{first} ({seen[first]})"
        seen[text] = 1
    return list(seen)


def natural_order(name: object) -> list[object]:
    """Return a sort key that puts "day 2" before "day 10"."""
    return [int(part) if k % 2 else part.casefold() for k, part in enumerate(_DIGITS.split(str(name)))]


def listed(names: Sequence[object]) -> str:
    """Return ``a, b and c``."""
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def decimal(value: float, signed: bool = False) -> str:
    """Return two decimals, or a dash for a value that was not measured."""
    return f"{value:{'+' if signed else ''}z.2f}".replace("-", "−") if math.isfinite(value) else "–"


def whole(count: float) -> str:
    """Return ``1,200``, or a dash for a count that was not made."""
    return "–" if pd.isna(count) else f"{count:,.0f}"


def probability(p: float) -> str:
    if p < _LEAST_SHOWN:
        return f"<{probability(_LEAST_SHOWN)}"
    return f"{p:.2g}" if p >= 0.001 else f"{p:.0e}".replace("e-0", "e-").replace("-", "−")


def p_value(p: float) -> str:
    """Return ``p = 0.03`` or ``p < 1e−100``, on one line."""
    return f"p = {probability(p)}".replace("= <", "< ").replace(" ", "\u00a0")
