"""Telling features apart by id, where ids may repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_VERSIONED = r"^(ENS[A-Z]*[GTPE]\d{11}|[NX][MRP]_\d{6,})\.\d+(_PAR_Y|)$"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FeatureKeys:
    """For each feature: its id, which of the input's features with that id it is, and how many there are."""

    ids: np.ndarray  # of Python strings, since NumPy's own would each be as long as the longest
    occurrences: np.ndarray  # from 0
    copies: np.ndarray

    @classmethod
    def of(cls, ids: pd.Index) -> "FeatureKeys":
        """The keys of all the features of an input."""
        codes = pd.factorize(ids)[0]
        occurrences = pd.Series(codes).groupby(codes).cumcount().to_numpy()
        return cls(
            ids=ids.astype(str).to_numpy(dtype=object), occurrences=occurrences, copies=np.bincount(codes)[codes]
        )

    def take(self, index: np.ndarray) -> "FeatureKeys":
        return FeatureKeys(ids=self.ids[index], occurrences=self.occurrences[index], copies=self.copies[index])

    def positions_in(self, other: "FeatureKeys") -> np.ndarray:
        """Return each feature's position in `other`, or −1.

        Features of one id are matched in order. If the two have different numbers of them, nothing tells which
        is which, and none is matched. Ensembl and RefSeq ids also match across versions, if each side has one.
        """
        ours, theirs = (pd.MultiIndex.from_arrays([keys.ids, keys.occurrences, keys.copies]) for keys in (self, other))
        positions = np.array(theirs.get_indexer(ours))
        if (positions < 0).any():
            stems, others = self._unversioned(), other._unversioned()
            stems = stems[positions[stems.index] < 0]
            positions[stems.index] = np.append(others.index, -1)[pd.Index(others).get_indexer(stems)]
        return positions

    def _unversioned(self) -> pd.Series:
        """Return, by position, the ids without their versions. Those that then repeat are left out."""
        stems = pd.Series(self.ids, dtype=str).str.replace(_VERSIONED, r"\1\2", regex=True)
        return stems[~stems.duplicated(keep=False) & (self.copies == 1)]
