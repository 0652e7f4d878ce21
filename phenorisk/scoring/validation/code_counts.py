"""Anyone's count of distinct codes in the window, on any date, without reading their events again.

A code is in a person's window for unbroken runs of dates. The count on a date is the number of runs that
have begun, less the number that have ended: two searches in arrays that stay on disk.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import UNDATED, Days
from phenorisk.records.snapshot import Shard
from phenorisk.scoring.arrays import Rows
from phenorisk.scoring.lookback import years_before

DAY_BITS = 20


def keyed(whose: Rows, day: Days) -> Rows:
    """One integer that sorts by `whose` and then by day."""
    return whose << DAY_BITS | day - UNDATED


def unkeyed(key: Rows) -> tuple[Rows, Days]:
    return key >> DAY_BITS, (key & (2**DAY_BITS - 1)).astype(np.int32) + UNDATED


@dataclass(frozen=True)
class CodeCounts:
    folder: Path
    years: int
    shard_size: int

    def write(self, number: int, shard: Shard, identities: NDArray[np.int32]) -> None:
        counted = (shard.code < len(identities)) & (shard.day > UNDATED)
        person = shard.whose[counted]
        codes = max(len(identities), 1)
        events = np.sort(
            keyed(person * codes + identities[shard.code[counted]], shard.day[counted]), stable=True
        )
        person_code, day = unkeyed(events)
        begins = np.ones(len(day), bool)
        begins[1:] = (person_code[1:] != person_code[:-1]) | (day[:-1] < self._window_start(day[1:]))
        by_day = keyed(person + number * self.shard_size, day)
        np.save(self._file(number), np.sort([by_day[begins], by_day[np.roll(begins, -1)]]))

    def at(self, person: Rows, day: Days) -> NDArray[np.int32]:
        """`person` is a row of the whole snapshot."""
        keys = keyed(person, day)
        order = keys.argsort()
        keys, window_starts = keys[order], keyed(person, self._window_start(day))[order]
        shard = (keys >> DAY_BITS) // self.shard_size
        firsts = np.flatnonzero(np.diff(shard, prepend=-1))
        counts = np.empty(len(keys), np.int32)
        for part in map(slice, firsts, np.append(firsts[1:], len(keys))):
            first, last = np.load(self._file(shard[part][0]), mmap_mode="r")
            counts[order[part]] = first.searchsorted(keys[part]) - last.searchsorted(window_starts[part])
        return counts

    def _window_start(self, day: Days) -> Days:
        """Calendar arithmetic is slow, so it is done once for each date."""
        if not len(day):
            return day
        dates = np.arange(day.min(), day.max() + 1, dtype=np.int32)
        return np.asarray(years_before(dates, self.years)[day - dates[0]])

    def _file(self, shard: int) -> Path:
        return self.folder / f"{shard:05}.npy"
