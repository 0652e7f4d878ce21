"""Reading a snapshot."""

from dataclasses import dataclass, fields
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from phenorisk.records import layout
from phenorisk.records.layout import CodeUse, Days, Manifest
from phenorisk.vocabularies.codes import Domain
from phenorisk.vocabularies.links import SiteVocabulary


@dataclass(frozen=True)
class Shard:
    """Some people and their events, as arrays."""

    person_id: NDArray[np.int64]
    sex: NDArray[np.int8]
    birth: Days
    death: Days
    observed_from: Days
    """The start of the first observation period, or NEVER."""
    bounds: NDArray[np.int32]
    """Person i has the events from bounds[i] up to bounds[i + 1], sorted by code and day."""
    code: NDArray[np.int32]
    day: Days
    flag: NDArray[np.int8]

    @cached_property
    def whose(self) -> NDArray[np.int64]:
        """Each event's person."""
        return np.repeat(np.arange(len(self.person_id)), np.diff(self.bounds))


@dataclass(frozen=True)
class Snapshot:
    folder: Path

    @cached_property
    def manifest(self) -> Manifest:
        return msgspec.json.decode((self.folder / layout.MANIFEST_FILE).read_bytes(), type=Manifest)

    @cached_property
    def codes(self) -> list[CodeUse]:
        """By code id. Codes of one identity are neighbours, and visits come last."""
        return msgspec.json.decode((self.folder / layout.CODES_FILE).read_bytes(), type=list[CodeUse])

    @cached_property
    def clinical_codes(self) -> list[CodeUse]:
        return [use for use in self.codes if use.code.domain is not Domain.VISIT]

    @cached_property
    def identities(self) -> NDArray[np.int32]:
        return layout.identities(self.clinical_codes)

    @cached_property
    def vocabulary(self) -> SiteVocabulary:
        parts = (self.folder / f"{part.name}.parquet" for part in fields(SiteVocabulary))
        return SiteVocabulary(*(pq.ParquetFile(file).read() for file in parts))

    @property
    def shards(self) -> range:
        return range(self.manifest.shards)

    def latest_index_date(self, today: date) -> date:
        end = self.manifest.events_end
        return min(today, end + timedelta(days=1)) if end else today

    def table(self, kind: str, shard: int, columns: list[str] | None = None) -> pa.Table:
        """`kind` is people, periods or events."""
        with pq.ParquetFile(layout.shard_file(self.folder, kind, shard)) as file:
            return file.read(columns, use_threads=False)

    def people(self, columns: list[str]) -> pa.Table:
        """Everyone, in order of person_id."""
        nobody = layout.PEOPLE.empty_table().select(columns)
        return pa.concat_tables([nobody, *(self.table("people", shard, columns) for shard in self.shards)])

    def shard(self, number: int) -> Shard:
        people = self.table("people", number, ["person_id", "sex", "birth_date", "death_date"])
        periods = self.table("periods", number, ["person", "start"])
        events = self.table("events", number)
        observed_from = np.full(people.num_rows, layout.NEVER, np.int32)
        np.minimum.at(
            observed_from, periods["person"].to_numpy(), layout.days(periods["start"], layout.NEVER)
        )
        everyone = np.arange(people.num_rows + 1, dtype=np.int32)
        return Shard(
            person_id=people["person_id"].to_numpy(),
            sex=people["sex"].to_numpy(),
            birth=layout.days(people["birth_date"], layout.NEVER),
            death=layout.days(people["death_date"], layout.NEVER),
            observed_from=observed_from,
            bounds=np.searchsorted(events["person"].to_numpy(), everyone).astype(np.int32),
            code=events["code_id"].to_numpy(),
            day=layout.days(events["date"], layout.UNDATED),
            flag=events["flag"].to_numpy(),
        )
