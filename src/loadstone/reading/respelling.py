"""Ids that are the same but for a decoration: R's X and dots, a file's folder and suffix, or a part that all share."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import product, takewhile

from loadstone.reading.vocabulary import FILE_SUFFIX

Spelling = Callable[[str], str]

_FILE = re.compile(rf"^.*[/\\]|{FILE_SUFFIX}", re.IGNORECASE)
_BETWEEN_WORDS = re.compile(r"(?<![a-zA-Z\d])|(?![a-zA-Z\d])|(?<=\d)(?=\D)|(?<=\D)(?=\d)|(?<=[a-z])(?=[A-Z])")
_PROBES = 5


def _as_in_r(name: str) -> str:
    return re.sub(r"[^\w.]", ".", name)


def _without_x(name: str) -> str:
    return re.sub(r"^X(?=[\d._])", "", name)


def _without_file(name: str) -> str:
    return _FILE.sub("", name)


# How to spell our ids, and how theirs. R's rule goes one way, so that CD4+ never meets CD4-.
_SPELLINGS: tuple[tuple[Spelling, Spelling], ...] = (
    (str, str),
    (_without_x, _as_in_r),
    (_as_in_r, _without_x),
    (_without_file, _without_file),
)


def respelled(ours: Collection[str], theirs: Collection[str], trim: bool) -> dict[str, str]:
    """Map as many as can be of `theirs` to `ours`, one to one and by one rule, which may `trim` what all share."""
    best: dict[str, str] = {}
    for spell_ours, spell_theirs in _SPELLINGS:
        a, b = _one_to_one(ours, spell_ours), _one_to_one(theirs, spell_theirs)
        ways = [(a, b)]
        if trim:
            ways += [(bare, b) for bare in _trimmed(a, b)] + [(a, bare) for bare in _trimmed(b, a)]
        best = max(best, *({y[key]: x[key] for key in y if key in x} for x, y in ways), key=len)
        if len(best) == min(len(ours), len(theirs)):
            break
    return best


def _one_to_one(names: Iterable[str], spell: Spelling) -> dict[str, str]:
    """Return the names by their new spellings, less any that would be spelled alike."""
    keys = [(spell(name), name) for name in names]
    counts = Counter(key for key, _ in keys)
    return {key: name for key, name in keys if key and counts[key] == 1}


def _trimmed(names: dict[str, str], bare: Collection[str]) -> Iterator[dict[str, str]]:
    """Yield `names` without a start and an end that all share, in each way that makes most of them `bare` ones.

    Only one side is ever trimmed: control_1 and treated_1 are two samples.
    """
    for start, end in sorted(_cuts(list(names), bare) - {(0, 0)}) if len(names) > 1 else []:
        short = {key[start : len(key) - end]: name for key, name in names.items()}
        if 2 * sum(key in bare for key in short) > min(len(short), len(bare)):
            yield short


def _cuts(names: list[str], bare: Collection[str]) -> set[tuple[int, int]]:
    """Return the lengths of the shared starts and ends without which a few of the names are `bare` ones."""
    before, after = _shared_start(names), _shared_start([name[::-1] for name in names])
    cuts = set()
    for name in names[:: max(len(names) // _PROBES, 1)]:
        places = [match.start() for match in _BETWEEN_WORDS.finditer(name)]
        starts, ends = [i for i in places if i <= before], [j for j in places if len(name) - j <= after]
        cuts |= {(i, len(name) - j) for i, j in product(starts, ends) if name[i:j] in bare}
    return cuts


def _shared_start(names: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(min(names), max(names), strict=False))))


def likely_twins(ours: Iterable[str], theirs: Iterable[str]) -> str:
    """Point out two ids that differ only in case, punctuation or leading zeros."""

    def loose(name: str) -> str:
        return re.sub(r"^x(?=\d|\W)|[\W_]", "", name.lower()).lstrip("0")

    spellings = {loose(name): name for name in theirs if loose(name)}
    for name in ours:
        if twin := spellings.get(loose(name)):
            return f" {name!r} and {twin!r} may be the same. If so, spell them alike in both files."
    return ""
