"""What is known of the real studies, the cases and the scenes, against what Loadstone says with its defaults.

Each module of `topics/` has a list `ROWS` of `Row`s, and is found by being there.
"""

import pkgutil
from collections import defaultdict
from collections.abc import Collection
from importlib import import_module

from benchmarks.data import Studies
from benchmarks.harness import Table
from benchmarks.truth import topics
from benchmarks.truth.rows import Row, Study
from loadstone import InputError


def run(studies: Studies, only: Collection[str] = ()) -> None:
    """Print a row for each known fact, or for those of the topics and studies that are named in `only`."""
    if studies.folder is None:
        print("\nThe truth suite needs --data.")
        return
    by_study = _rows_by_study(only)
    if not by_study:
        raise SystemExit(f"No topic or study is called {' or '.join(only)}.")
    table, outcomes = Table("Known facts", "Study", "What is known", "Found", "Right"), []
    for name, rows in by_study.items():
        study = Study(name, studies.folder)
        for row in rows:
            try:
                is_right, found = row.check(study)
            except InputError as error:
                is_right, found = False, f"Refused: {error}"
            outcomes.append(bool(is_right))
            table.row(name, row.known, found, "yes" if is_right else "**no**")
    print(f"\n{sum(outcomes)} of {len(outcomes)} are right.")


def _rows_by_study(only: Collection[str]) -> dict[str, list[Row]]:
    """Gather the rows of all topics, so that they share each study's analyses."""
    by_study = defaultdict(list)
    for topic in pkgutil.iter_modules(topics.__path__):
        for row in import_module(f"{topics.__name__}.{topic.name}").ROWS:
            if not only or {topic.name, row.study, row.study.partition("/")[0]} & set(only):
                by_study[row.study].append(row)
    return dict(sorted(by_study.items()))
