"""A row of the truth suite, and the study that it is checked on."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import loadstone as ls

Outcome = tuple[bool, str]  # whether Loadstone is right, and what it found, in a few words


@dataclass(frozen=True)
class Study:
    """A real study ("golub"), one of its views ("cll/drugs"), a case ("sample_offset") or a scene ("donors").

    A case with several matrices names one ("tmt_plex_gaps/complete"), and so does a scene that returns several
    ("small_panel_artefacts/loading offset"). No analysis is made twice.
    """

    name: str
    data: Path  # the folder of the real studies, beside which is cases/
    _analyses: dict[str, ls.Analysis] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """The folder that holds the study's files."""
        whole = self.name.partition("/")[0]
        return next(
            (each for each in (self.data / whole, self.data.parent / "cases" / whole) if each.is_dir()), self.data
        )

    @property
    def scenes(self) -> dict[str, Any]:
        """The functions of cases/scenes.py, by name."""
        return runpy.run_path(str(self.data.parent / "cases" / "scenes.py"))

    def files(self) -> dict[str, Path]:
        """Return the matrix and its sheets, as keywords of `analyze`."""
        stem = self.name if self.folder == self.data else self.name.partition("/")[2] or "x"
        patterns = {
            "data": [f"{stem}.{ending}" for ending in ("tsv.gz", "bed.gz", "h5ad", "tsv", "csv", "txt", "bed")],
            "samples": [f"{stem}.samples.tsv", "samples.tsv", "sheet.csv"],
            "features": [f"{stem}.features.tsv.gz"],
        }
        paths = ((role, self.folder / name) for role, names in patterns.items() for name in names)
        return {role: path for role, path in paths if path.exists()}

    def analysis(self, **options: Any) -> ls.Analysis:
        """Analyse the study's files. The `options` may name others in their place."""
        return self.once(repr(options), lambda: ls.analyze(**self.files() | options))

    def draw(self, seed: int, **sizes: Any) -> ls.Analysis:
        """Analyse a draw of the scene, with its sample sheet if it has one."""

        def analysed() -> ls.Analysis:
            scene, _, part = self.name.partition("/")
            drawn = self.scenes[scene](seed, **sizes)
            data, sheet = drawn if isinstance(drawn, tuple) else (drawn[part] if part else drawn, None)
            return ls.analyze(data, samples=sheet)

        return self.once(repr((seed, sizes)), analysed)

    def once(self, key: str, analysed: Callable[[], ls.Analysis]) -> ls.Analysis:
        """Return the analysis that is known by `key`, and make it if no row has done so."""
        if key not in self._analyses:
            self._analyses[key] = analysed()
        return self._analyses[key]


@dataclass(frozen=True)
class Row:
    """One known fact."""

    study: str  # a `Study`'s name
    known: str
    check: Callable[[Study], Outcome]
