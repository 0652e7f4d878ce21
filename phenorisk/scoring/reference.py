"""The frozen distribution of a phenotype's scores, from which every percentile is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.strata import CELLS, Cells, Strata, stratify

EXACT_UP_TO = 100_000
# Beyond that, a percentile is too high by less than 100 / STEPS points.
STEPS, ADJUSTED_STEPS = 10_000, 500
_BATCH_PEOPLE = 1_000_000
# Over twice any score, and small enough that adding a multiple of it to a score loses no digit.
_SPAN = 2.0**16


@dataclass(frozen=True)
class Distribution:
    """A step function: `below[i]` people score under any value in (knots[i - 1], knots[i]].

    The last knot is infinity, so the last count is everyone.
    """

    knots: Floats
    below: NDArray[np.int64]

    @property
    def percentiles(self) -> Floats:
        return 100 * self.below / self.below[-1] if self.below[-1] else np.full(1, np.nan)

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

    @cached_property
    def _end_to_end(self) -> tuple[Floats, Floats]:
        """Every group's knots on one axis, so that one search serves all strata, and their percentiles."""
        knots = [number * _SPAN + np.minimum(g.knots, _SPAN / 2) for number, g in enumerate(self.groups)]
        return np.concatenate(knots), np.concatenate([group.percentiles for group in self.groups])

    def percentiles(self, scores: Floats, cells: Cells) -> tuple[Floats, Floats]:
        """Among everyone, and within each person's stratum."""
        knots, percentiles = self._end_to_end
        overall, adjusted = np.empty((2, len(scores)))
        order = _nearly_ascending(scores)
        ascending = scores.take(order)
        overall[order] = percentiles.take(self.groups[0].knots.searchsorted(ascending))
        group = self.strata.group_of_cell.take(cells).take(order)
        by_group = group.argsort(kind="stable")
        on_axis = (group * _SPAN + ascending).take(by_group)
        adjusted[order.take(by_group)] = percentiles.take(knots.searchsorted(on_axis))
        return overall, adjusted


def _nearly_ascending(scores: Floats) -> NDArray[np.int64]:
    """A search is right in any order and far quicker in this one, which is cheaper than argsort."""
    keys = scores.view(np.int64) & -(2**24) | np.arange(len(scores))
    keys.sort()
    return keys & (2**24 - 1)


def build_reference(scored: Callable[[], Iterable[tuple[Floats, Cells]]]) -> Reference:
    """`scored` yields the `scored` people shard by shard. At most about a million are held at once."""
    per_cell = np.zeros(CELLS, np.int64)
    for batch in _batches(scored()):
        per_cell += np.bincount(batch[1], minlength=CELLS)
    strata = stratify(per_cell)
    steps = [STEPS, *[ADJUSTED_STEPS] * max(strata.groups)]
    people = per_cell.sum()
    if len(batch[0]) == people:
        whole = _distributions(*batch, strata)
        return Reference(
            strata, tuple(whole if people <= EXACT_UP_TO else map(Distribution.thinned, whole, steps))
        )
    # Thinning twice, each time with half the allowed error.
    finer = [2 * most for most in steps]
    parts = [list(map(Distribution.thinned, _distributions(*b, strata), finer)) for b in _batches(scored())]
    return Reference(strata, tuple(map(_merged, zip(*parts, strict=True), finer)))


def _distributions(scores: Floats, cells: Cells, strata: Strata) -> list[Distribution]:
    group = strata.group_of_cell.take(cells)
    ends = np.bincount(group, minlength=max(strata.groups) + 1).cumsum()
    by_group = np.split(scores.take(group.argsort(kind="stable")), ends[:-1])
    return [_of_sorted(np.sort(part)) for part in (scores, *by_group[1:])]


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
