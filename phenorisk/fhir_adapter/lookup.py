"""Finding what references point to, for many at a time."""

import numpy as np
from numpy.typing import NDArray

from phenorisk.fhir_adapter.references import UNKNOWN_SERVER

Positions = NDArray[np.intp]


class Lookup:
    def __init__(self, names: NDArray[np.uint64], servers: NDArray[np.uint32]) -> None:
        self._order = np.argsort(names)
        self._names, self._first, self._count = np.unique(
            names[self._order], return_index=True, return_counts=True
        )
        self._servers = servers

    def named(self, names: NDArray[np.uint64]) -> tuple[Positions, Positions]:
        """Each pair of a reference and a target of that name, in order of reference."""
        if not len(self._names):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        slot = np.minimum(np.searchsorted(self._names, names), len(self._names) - 1)
        count = self._count[slot] * (self._names[slot] == names)
        reference = np.repeat(np.arange(len(names)), count)
        start = self._first[slot] - (np.cumsum(count) - count)
        return reference, self._order[start[reference] + np.arange(len(reference))]

    def find(self, names: NDArray[np.uint64], servers: NDArray[np.uint32]) -> tuple[Positions, Positions]:
        """The pairs on the same server; failing that, those in which either server is unknown."""
        reference, target = self.named(names)
        wanted, held = servers[reference], self._servers[target]
        same = wanted == held
        has_same = np.zeros(len(names), bool)
        has_same[reference[same]] = True
        fits = same | (~has_same[reference] & ((wanted == UNKNOWN_SERVER) | (held == UNKNOWN_SERVER)))
        return reference[fits], target[fits]


def disputed(reference: Positions, answer: NDArray[np.generic], references: int) -> NDArray[np.bool_]:
    """For each reference, whether its pairs give more than one answer."""
    several = np.zeros(references, bool)
    several[reference[1:][(reference[1:] == reference[:-1]) & (answer[1:] != answer[:-1])]] = True
    return several
