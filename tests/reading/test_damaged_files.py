"""Whatever happens to a file's bytes, the reader gives a result or an InputError."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from loadstone import InputError, read
from loadstone.reading.read import read_gene_sets

FORMATS = Path(__file__).parent / "formats"
PIECES = [bytes([byte]) for byte in b'\t,; \n\r"\\#!.-e0\x1f\x00\xff'] + [b"", b"NA", b"\t" * 9, "²".encode()]


def mutated(content, rng):
    """Cut, shuffle or overwrite a file, most often near its start, where its layout is decided."""
    lines = content.splitlines(keepends=True)
    if rng.random() < 0.4:
        content = b"".join(rng.choices(lines[:7], k=rng.randrange(1, 6)) + lines[rng.randrange(60) :])
    for _ in range(rng.randrange(4)):
        at = int(len(content) * rng.random() ** 3)
        content = content[:at] + rng.choice(PIECES) + content[at + rng.choice([0, 1, 1, 5, 40, 10_000]) :]
    return content


def read_every_way(path):
    with suppress(InputError):
        profiles = read(path)
        assert profiles.values.dtype == float
        assert profiles.values.size
        assert all(isinstance(name, str) and name for name in [*profiles.sample_ids, *profiles.feature_ids])
    with suppress(InputError):
        read(FORMATS / "clean.tsv", features=path)
    with suppress(InputError):
        assert all(read_gene_sets(path).values())


@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
@pytest.mark.parametrize("original", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_a_mutated_file_gives_a_result_or_an_input_error(original, tmp_path):
    rng, path = random.Random(original.name), tmp_path / original.name
    for _ in range(15):
        path.write_bytes(mutated(original.read_bytes(), rng))
        read_every_way(path)
