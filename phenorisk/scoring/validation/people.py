"""Everyone's dates, by row of the snapshot. This is all that validation holds for the whole population."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.parallel import in_parallel
from phenorisk.progress import track
from phenorisk.records import layout
from phenorisk.records.layout import NEVER, UNDATED, Days
from phenorisk.records.snapshot import Shard, Snapshot
from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.lookback import first_observed
from phenorisk.scoring.split import lots
from phenorisk.scoring.validation.code_counts import CodeCounts, keyed
from phenorisk.vocabularies.codes import Domain


@dataclass(frozen=True)
class People:
    person_id: NDArray[np.int64]
    sex: NDArray[np.int8]
    birth: Days
    death: Days
    """NEVER for those who outlive the study."""
    first_observed: Days
    diagnoses: NDArray[np.int32]
    """Over the whole record."""
    race: NDArray[np.object_]
    ethnicity: NDArray[np.object_]
    period_person: Rows
    period_start: Days
    period_end: Days
    """The last day observed: not after death or the study's end. Periods are sorted, and do not overlap."""

    def __len__(self) -> int:
        return len(self.person_id)

    @cached_property
    def birth_year(self) -> NDArray[np.int32]:
        return years_of(self.birth)

    @cached_property
    def _period_keys(self) -> Rows:
        return keyed(self.period_person, self.period_start)

    def observed_until(self, person: Rows, day: Days) -> Days:
        """The end of the period that holds the day, or UNDATED if none does."""
        if not len(self.period_person):
            return np.full(len(person), UNDATED, np.int32)
        period = self._period_keys.searchsorted(keyed(person, day), side="right") - 1
        end = self.period_end[period]
        return np.where((period >= 0) & (self.period_person[period] == person) & (day <= end), end, UNDATED)


def years_of(days: Days) -> NDArray[np.int32]:
    return days.astype("M8[D]").astype("M8[Y]").astype(np.int32) + 1970


def read_lots(snapshot: Snapshot, seed: int) -> Floats:
    columns = ["person_id", "source_id"]
    return lots(pa.concat_tables(snapshot.table("people", shard, columns) for shard in snapshot.shards), seed)


def read_people(snapshot: Snapshot, end: int, counts: CodeCounts) -> People:
    """Nothing from the day `end` on is used. The same pass fills `counts`."""
    is_diagnosis = np.array([use.code.domain is Domain.DIAGNOSIS for use in snapshot.codes])

    def read(number: int) -> People:
        shard = snapshot.shard(number)
        counts.write(number, shard, snapshot.identities)
        death = np.where(shard.death < end, shard.death, NEVER)
        person, start, last = _periods(shard, snapshot.table("periods", number), end)
        diagnosed = shard.whose[is_diagnosis[shard.code] & (shard.day < end)]
        groups = snapshot.table("people", number, ["race", "ethnicity"])
        return People(
            shard.person_id,
            shard.sex,
            shard.birth,
            death,
            first_observed(shard),
            np.bincount(diagnosed, minlength=len(death)).astype(np.int32),
            _labels(groups["race"]),
            _labels(groups["ethnicity"]),
            person + number * counts.shard_size,
            start,
            last,
        )

    parts = list(track(in_parallel(read, snapshot.shards), "Reading follow-up", len(snapshot.shards)))
    return People(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(People)))


def _labels(column: pa.ChunkedArray) -> NDArray[np.object_]:
    """Each distinct text is held once."""
    coded = column.fill_null("Unknown").combine_chunks().dictionary_encode()
    labels: NDArray[np.object_] = np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]
    return labels


def _periods(shard: Shard, periods: pa.Table, end: int) -> tuple[Rows, Days, Days]:
    """Someone with no period is observed from their first event or visit to their last, or to their death."""
    without = np.flatnonzero(shard.observed_from == NEVER)
    last_sign = np.where(shard.death < end, shard.death, UNDATED)
    if len(without):
        np.maximum.at(last_sign, shard.whose, np.where(shard.day < end, shard.day, UNDATED))
    person = np.concatenate([periods["person"].to_numpy(), without])
    start = np.concatenate([layout.days(periods["start"], NEVER), first_observed(shard)[without]])
    last = np.concatenate([layout.days(periods["end"], NEVER), last_sign[without]])
    start, last = (
        np.maximum(start, shard.birth[person]),
        np.minimum(last, shard.death[person].clip(max=end - 1)),
    )
    order = np.argsort(person, kind="stable")
    order = order[(start <= last)[order]]
    return person[order], start[order], last[order]
