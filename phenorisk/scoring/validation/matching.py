"""Matching cases to controls on sex, year of birth and use of care.

Controls are sorted by sex and year of birth, so a case's candidates are one slice. Each case tries a few of
them at random, and only a case that is hard to match tries more. The work grows with the number of cases,
and hardly at all with the number of controls.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phenorisk.scoring.arrays import Flags, Floats, Rows

BIRTH_YEARS = 2
# (Candidates tried so far for each control wanted, share of the caliper that satisfies). Controls that are
# merely inside the caliper would on average use a little less care than their case, so close ones are sought.
_ROUNDS = ((32, 0.25), (128, 1.0), (512, 1.0), (4096, 1.0))
# Large, since each lot of pairs looks up counts in every shard.
_PAIRS_AT_ONCE = 4_000_000
# A prime above any number of controls: stepping by it visits each of a slice once.
_STRIDE = 2**31 - 1

# How far apart each pair of a case and a control is, in calipers. Infinite if the control is not eligible.
Distance = Callable[[Rows, Rows], Floats]


@dataclass(frozen=True)
class Pairs:
    case: Rows
    control: Rows
    distance: Floats

    def __getitem__(self, kept: Rows | Flags) -> "Pairs":
        return Pairs(self.case[kept], self.control[kept], self.distance[kept])


def strata(sex: NDArray[np.int8], birth_year: NDArray[np.int32]) -> NDArray[np.int16]:
    """Numbers that are within BIRTH_YEARS of each other exactly for people who may be matched."""
    return (sex.astype(np.int16) * 4000 + birth_year).astype(np.int16)


def match(
    case_strata: NDArray[np.int16],
    control_strata: NDArray[np.int16],
    distance: Distance,
    ratio: int,
    random: np.random.Generator,
    *,
    reuse: bool,
) -> Pairs:
    """Up to `ratio` controls for each case, by case and nearest first. Both are positions in the strata."""
    shuffled = random.permutation(len(control_strata))
    controls = shuffled[control_strata[shuffled].argsort(kind="stable")]
    start, stop = control_strata[controls].searchsorted(
        [case_strata - BIRTH_YEARS, case_strata + BIRTH_YEARS + 1]
    )
    size = stop - start
    offset = random.integers(np.maximum(size, 1))

    def within_caliper(cases: Rows, tried: int, most: int) -> Pairs:
        row, step = np.nonzero(np.arange(tried, most) < size[cases, None])
        case = cases[row]
        control = controls[start[case] + (offset[case] + (step + tried) * _STRIDE) % size[case]]
        pairs = Pairs(case, control, distance(case, control))
        pairs = pairs[pairs.distance <= 1]
        return _nearest(pairs, ratio) if reuse else pairs

    chosen = Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    wanting, tried = np.arange(len(case_strata)), 0
    for each, close_enough in _ROUNDS:
        most = each * max(ratio, 4)
        wanting = wanting[size[wanting] > tried]
        chunks = np.array_split(wanting, len(wanting) * (most - tried) // _PAIRS_AT_ONCE + 1)
        found = _joined([chosen, *(within_caliper(cases, tried, most) for cases in chunks)])
        chosen = _nearest(found, ratio) if reuse else _nearest_unshared(found, ratio)
        close = np.bincount(chosen.case[chosen.distance <= close_enough], minlength=len(case_strata))
        wanting, tried = wanting[close[wanting] < ratio], most
    return chosen


def _joined(parts: list[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _in_order(pairs: Pairs) -> Pairs:
    return pairs[(2 * pairs.case + pairs.distance).argsort(kind="stable")]


def _rank(case: Rows) -> Rows:
    return np.arange(len(case)) - case.searchsorted(case)


def _nearest(pairs: Pairs, ratio: int) -> Pairs:
    pairs = _in_order(pairs)
    return pairs[_rank(pairs.case) < ratio]


def _nearest_unshared(pairs: Pairs, ratio: int) -> Pairs:
    """A control that several cases want goes to the nearest, and the others turn to their next."""
    pairs = _in_order(pairs)
    while True:
        wanted = np.flatnonzero(_rank(pairs.case) < ratio)
        claims = wanted[np.lexsort((pairs.distance[wanted], pairs.control[wanted]))]
        lost = claims[1:][np.diff(pairs.control[claims]) == 0]
        if not len(lost):
            return pairs[wanted]
        pairs = pairs[np.delete(np.arange(len(pairs.case)), lost)]
