"""The frozen distribution of a phenotype's scores, from which every percentile is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phenorisk.scoring.strata import CELLS, Cells, Strata, stratify

EXACT_UP_TO = 100_000
# Beyond that, a percentile is too high by less than 100 / STEPS points.
STEPS, ADJUSTED_STEPS = 10_000, 500
_BATCH_PEOPLE = 1_000_000

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Distribution:
    """A step function: `below[i]` people score under any value in (knots[i - 1], knots[i]].

    The last knot is infinity, so the last count is everyone.
    """

    knots: Floats
    below: NDArray[np.int64]

    @cached_property
    def percentiles(self) -> Floats:
        return 100 * self.below / self.below[-1] if self.below[-1] else np.full(1, np.nan)

    def percentile(self, ascending: Floats) -> Floats:
        """Any order gives the right answer, and ascending scores give it several times sooner."""
        return self.percentiles[np.searchsorted(self.knots, ascending)]

    def highest_under(self, percentile: float) -> float:
        """Exactly the scores above this one are at or over the percentile."""
        return float(self.knots[np.count_nonzero(self.percentiles < percentile) - 1])

    def thinned(self, steps: int) -> "Distribution":
        """Keeps the last knot of each step. A value that many people share is always one of those."""
        step = self.below * steps // max(self.below[-1], 1)
        kept = np.flatnonzero(np.append(step[1:] != step[:-1], True))
        return Distribution(self.knots[kept], self.below[kept])


def _of_sorted(scores: Floats) -> Distribution:
    closed = np.append(scores, np.inf)
    firsts = np.flatnonzero(np.append(True, closed[1:] != closed[:-1]))
    return Distribution(closed[firsts], firsts)


def _merged(parts: Sequence[Distribution], steps: int) -> Distribution:
    knots = np.unique(np.concatenate([part.knots for part in parts]))
    below = np.sum([part.below[np.searchsorted(part.knots, knots)] for part in parts], axis=0)
    return Distribution(knots, below).thinned(steps)


@dataclass(frozen=True)
class Reference:
    strata: Strata
    groups: tuple[Distribution, ...]
    """By the strata's group numbers, so the first is everyone."""

    @property
    def people(self) -> int:
        return int(self.groups[0].below[-1])

    def percentiles(self, scores: Floats, cells: Cells) -> tuple[Floats, Floats]:
        """Among everyone, and within each person's stratum."""
        overall, adjusted = np.empty((2, len(scores)))
        order = np.argsort(scores)
        ascending = scores[order]
        overall[order] = self.groups[0].percentile(ascending)
        by_group, ends = _by_group(self.strata.group_of_cell[cells[order]], len(self.groups))
        parts = np.split(ascending[by_group], ends[:-1])
        adjusted[order[by_group]] = np.concatenate(list(map(Distribution.percentile, self.groups, parts)))
        return overall, adjusted


def _by_group(group: NDArray[np.uint8], groups: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.argsort(group, kind="stable"), np.bincount(group, minlength=groups).cumsum()


def build_reference(scored: Callable[[], Iterable[tuple[Floats, Cells]]]) -> Reference:
    """`scored` yields the `scored` people shard by shard. At most about a million are held at once."""
    per_cell = np.zeros(CELLS, np.int64)
    for _, cells in scored():
        np.add.at(per_cell, cells, 1)
    strata = stratify(per_cell)
    groups = max(strata.groups) + 1
    steps = [STEPS, *[ADJUSTED_STEPS] * (groups - 1)]
    people = per_cell.sum()
    summaries = []
    for scores, cells in _batches(scored()):
        order, ends = _by_group(strata.group_of_cell[cells], groups)
        parts = [scores, *np.split(scores[order], ends[:-1])[1:]]
        exact = [_of_sorted(np.sort(part)) for part in parts]
        if len(scores) == people:
            whole = exact if people <= EXACT_UP_TO else map(Distribution.thinned, exact, steps)
            return Reference(strata, tuple(whole))
        # Thinning twice, each time with half the allowed error.
        summaries.append([part.thinned(2 * most) for part, most in zip(exact, steps, strict=True)])
    return Reference(
        strata, tuple(_merged(parts, 2 * most) for *parts, most in zip(*summaries, steps, strict=True))
    )


def _batches(shards: Iterable[tuple[Floats, Cells]]) -> Iterator[tuple[Floats, Cells]]:
    scores: list[Floats] = []
    cells: list[Cells] = []
    for shard_scores, shard_cells in shards:
        if sum(map(len, scores)) >= _BATCH_PEOPLE:
            yield np.concatenate(scores), np.concatenate(cells)
            scores, cells = [], []
        scores.append(shard_scores)
        cells.append(shard_cells)
    yield np.concatenate(scores), np.concatenate(cells)
