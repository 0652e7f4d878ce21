"""The strata of the adjusted percentile: sex, ten-year age band and quintile of distinct codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import Sex
from phenorisk.scoring.lookback import Lookback

MIN_STRATUM = 100
_BANDS, _QUINTILES, _COUNTS = 13, 5, 1024
_SHAPE = (len(Sex), _BANDS, _COUNTS)
CELLS = int(np.prod(_SHAPE))
Cells = NDArray[np.uint16]


def cells(lookback: Lookback) -> Cells:
    """Sex, age band and code count as one number, which is the same for every phenotype."""
    parts = (lookback.sex, lookback.age // 10, lookback.code_count)
    return np.asarray(np.ravel_multi_index(parts, _SHAPE, mode="clip"), np.uint16)


@dataclass(frozen=True)
class Strata:
    quintile_starts: tuple[int, ...]
    """The least code count of the second to the fifth quintile."""
    groups: tuple[int, ...]
    """For each sex, band and quintile, the group it is compared within. Group 0 is everyone."""

    @cached_property
    def group_of_cell(self) -> NDArray[np.uint8]:
        quintile = np.searchsorted(self.quintile_starts, np.arange(_COUNTS), side="right")
        return np.array(self.groups, np.uint8).reshape(-1, _QUINTILES)[:, quintile].ravel()


def stratify(people_per_cell: NDArray[np.int64]) -> Strata:
    """Small strata are pooled. If even the pool is small, its people are compared with everyone."""
    people = people_per_cell.reshape(-1, _COUNTS)
    per_count = people.sum(axis=0)
    # People with equal counts stay together, in the quintile that the share below them gives.
    with_fewer = np.cumsum(per_count) - per_count
    starts = np.searchsorted(with_fewer * _QUINTILES, np.arange(1, _QUINTILES) * per_count.sum())
    sizes = np.stack([part.sum(axis=1) for part in np.split(people, starts, axis=1)], axis=1).ravel()
    large = sizes >= MIN_STRATUM
    pool = large.sum() + 1 if sizes[~large].sum() >= MIN_STRATUM else 0
    return Strata(tuple(starts.tolist()), tuple(np.where(large, np.cumsum(large), pool).tolist()))
