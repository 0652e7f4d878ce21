"""Writing a snapshot from events in any order, with one shard's events in memory at a time."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.parallel import in_parallel
from phenorisk.progress import track
from phenorisk.records import layout, periods
from phenorisk.records.data_end import last_busy_day
from phenorisk.records.layout import LAST_REAL_DAY, NEVER, UNDATED, CodeUse, Manifest, Note, SourceCode
from phenorisk.records.lifetime import DAYS_ALLOWED_AFTER_DEATH, within_life
from phenorisk.records.snapshot import Snapshot
from phenorisk.vocabularies.codes import Domain
from phenorisk.vocabularies.links import SiteVocabulary

# An event is packed into one integer (person, code, day, flag), so that a plain sort orders a shard.
_FLAG_BITS, _DAY_BITS = 2, 20
_CODE_SHIFT = _FLAG_BITS + _DAY_BITS
_PERSON_SHIFT = 63 - (layout.MAX_SHARD_SIZE - 1).bit_length()
MAX_CODES = 2 ** (_PERSON_SHIFT - _CODE_SHIFT)

_UNKNOWN_PERSON = "left out: not a known person"
_NO_DATE_KEPT = "diagnosis with no date, or dated before birth: counts as prevalent only"
_NO_DATE_LEFT_OUT = "left out: no date, or dated before birth"
_AFTER_DEATH = f"left out: over {DAYS_ALLOWED_AFTER_DEATH} days after death"


@dataclass(frozen=True)
class _Counts:
    """Of one shard, or summed over all."""

    events: NDArray[np.int64]
    people: NDArray[np.int64]
    undated: NDArray[np.int64]
    after_death: NDArray[np.int64]
    per_day: NDArray[np.int64]

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


class SnapshotWriter:
    """Give it the people, then periods and events from any thread, then `finish`."""

    def __init__(self, folder: Path, people: pa.Table, shard_size: int, notes: Sequence[Note] = ()) -> None:
        self._folder = folder
        self._people = people.cast(layout.PEOPLE).sort_by("person_id")
        self._rows = pd.Index(self._people["person_id"].to_numpy())
        self._shard_size = shard_size
        self._shards = -(-people.num_rows // shard_size)
        self._notes = Counter({(note.table, note.rule): note.rows for note in notes})
        self._lock = threading.Lock()
        folder.mkdir(mode=0o700)
        for kind in ("people", "periods", "events"):
            (folder / kind).mkdir()

    def note(self, table: str, rule: str, rows: int | np.integer) -> None:
        with self._lock:
            self._notes[table, rule] += int(rows)

    def add_periods(self, table: str, person_id: pa.Array, start: pa.Array, end: pa.Array) -> None:
        """A period with no end is still open."""
        first, last = layout.days(start, NEVER), layout.days(end, LAST_REAL_DAY)
        valid = (first <= last) & (first < LAST_REAL_DAY)
        self.note(table, "left out: no start, or ends before it starts", np.count_nonzero(~valid))
        spans = np.column_stack([first, np.minimum(last, LAST_REAL_DAY)]).astype(np.int64)[valid]
        shard, person, known = self._place(table, person_id.filter(valid))
        self._spill("periods", shard, np.column_stack([person, spans[known]]))

    def add_events(
        self, table: str, person_id: pa.Array, when: pa.Array, code: NDArray[np.int64], flag: NDArray[np.int8]
    ) -> None:
        """`code` is a position in the list that `finish` will be given."""
        if code.max(initial=0) >= MAX_CODES:
            raise InputError(f"{table} brings the distinct source codes past the limit of {MAX_CODES:,}.")
        shard, person, known = self._place(table, person_id)
        day = layout.days(when, UNDATED)
        day = np.where((day < UNDATED) | (day > LAST_REAL_DAY), UNDATED, day) - UNDATED
        packed = code << _CODE_SHIFT | day << _FLAG_BITS | flag
        self._spill("events", shard, person << _PERSON_SHIFT | packed[known])

    def _place(
        self, table: str, person_id: pa.Array
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        with self._lock:  # pandas builds its hash table on first use
            rows = self._rows.get_indexer(pd.Index(person_id.fill_null(0).to_numpy(), copy=False))
        known = (rows >= 0) & person_id.is_valid().to_numpy(zero_copy_only=False)
        self.note(table, _UNKNOWN_PERSON, np.count_nonzero(~known))
        rows = rows[known]
        shard = rows // self._shard_size
        return shard, rows - shard * self._shard_size, known

    def _spill(self, kind: str, shard: NDArray[np.int64], rows: NDArray[np.int64]) -> None:
        # numpy sorts 16-bit keys by radix, in linear time.
        order = np.argsort(shard.astype(np.min_scalar_type(self._shards)), kind="stable")
        parts = np.split(rows[order], np.bincount(shard).cumsum()[:-1])
        with self._lock:
            for number, part in enumerate(parts):
                if len(part):
                    with self._spill_file(kind, number).open("ab") as file:
                        file.write(part.data)

    def _spill_file(self, kind: str, shard: int) -> Path:
        return layout.shard_file(self._folder, kind, shard).with_suffix(".unsorted")

    def _take_spilled(self, kind: str, shard: int) -> NDArray[np.int64]:
        file = self._spill_file(kind, shard)
        file.touch()
        rows = np.fromfile(file, np.int64)
        file.unlink()
        return rows

    def finish(self, codes: Sequence[SourceCode], vocabulary: SiteVocabulary) -> Snapshot:
        distinct = sorted(set(codes), key=attrgetter(*(part.name for part in fields(SourceCode))))
        code_id = {code: number for number, code in enumerate(distinct)}
        write = partial(
            self._write_shard,
            np.array([code_id[code] for code in codes], np.int64),
            np.array([code.domain is Domain.DIAGNOSIS for code in distinct], bool),
            sum(code.domain is not Domain.VISIT for code in distinct),
        )
        shards = track(in_parallel(write, range(self._shards)), "Sorting records", self._shards)
        per_code = np.zeros(len(distinct), np.int64)
        counts = sum(
            shards, _Counts(per_code, per_code, per_code, per_code, np.zeros(2**_DAY_BITS, np.int64))
        )
        for number in np.flatnonzero(counts.undated + counts.after_death):
            code, undated, after_death = distinct[number], counts.undated[number], counts.after_death[number]
            self.note(
                code.table, _NO_DATE_KEPT if code.domain is Domain.DIAGNOSIS else _NO_DATE_LEFT_OUT, undated
            )
            self.note(code.table, _AFTER_DEATH, after_death)
        uses = list(map(CodeUse, distinct, counts.events.tolist(), counts.people.tolist()))
        (self._folder / layout.CODES_FILE).write_bytes(msgspec.json.encode(uses))
        for part in fields(vocabulary):
            pq.write_table(getattr(vocabulary, part.name), self._folder / f"{part.name}.parquet")
        (self._folder / layout.MANIFEST_FILE).write_bytes(msgspec.json.encode(self._manifest(counts.per_day)))
        return Snapshot(self._folder)

    def _manifest(self, per_day: NDArray[np.int64]) -> Manifest:
        per_day[0] = 0  # the undated
        dated = np.flatnonzero(per_day)
        marks = (dated[0], dated[-1], last_busy_day(per_day)) if len(dated) else None
        first, last, end = (layout.date_of(day + UNDATED) for day in marks) if marks else (None, None, None)
        return Manifest(
            format_version=layout.FORMAT_VERSION,
            shards=self._shards,
            people=self._people.num_rows,
            deaths=self._people.num_rows - self._people["death_date"].null_count,
            first_event=first,
            last_event=last,
            events_end=end,
            notes=[Note(table, rule, rows) for (table, rule), rows in sorted(self._notes.items()) if rows],
        )

    def _write_shard(
        self, code_id: NDArray[np.int64], is_diagnosis: NDArray[np.bool_], clinical_codes: int, shard: int
    ) -> _Counts:
        people = self._people.slice(shard * self._shard_size, self._shard_size)
        pq.write_table(people, layout.shard_file(self._folder, "people", shard))
        whose, start, end = self._take_spilled("periods", shard).reshape(-1, 3).T
        pq.write_table(periods.joined(whose, start, end), layout.shard_file(self._folder, "periods", shard))

        packed = self._take_spilled("events", shard)
        person, key, day, _ = _unpack(packed)
        code = code_id[key]
        birth, death = (layout.days(people[name], NEVER)[person] for name in ("birth_date", "death_date"))
        kept, undated, after_death = within_life(day, birth, death, is_diagnosis[code])
        packed += (code - key) << _CODE_SHIFT
        packed[undated] &= ~((2**_DAY_BITS - 1) << _FLAG_BITS)
        count = partial(np.bincount, minlength=len(is_diagnosis))
        rows = count(code[kept]), count(code[undated]), count(code[after_death])

        packed = packed[kept]
        packed.sort()
        packed = packed[np.diff(packed, prepend=-1) != 0]
        person, key, day, flag = _unpack(packed)
        pq.write_table(
            pa.table([person, key, pa.array(day).view(pa.date32()), flag], layout.EVENTS),
            layout.shard_file(self._folder, "events", shard),
            use_dictionary=False,
            compression={"person": "lz4", "flag": "lz4", "code_id": "none", "date": "none"},
            write_statistics=False,
            row_group_size=max(len(packed), 1),
        )
        return _Counts(
            events=rows[0],
            people=count(key[np.diff(packed >> _CODE_SHIFT, prepend=-1) != 0]),
            undated=rows[1],
            after_death=rows[2],
            per_day=np.bincount(day[key < clinical_codes] - UNDATED, minlength=2**_DAY_BITS),
        )


def _unpack(
    packed: NDArray[np.int64],
) -> tuple[NDArray[np.int32], NDArray[np.int32], layout.Days, NDArray[np.int8]]:
    return (
        (packed >> _PERSON_SHIFT).astype(np.int32),
        (packed >> _CODE_SHIFT).astype(np.int32) & (MAX_CODES - 1),
        ((packed.astype(np.int32) >> _FLAG_BITS) & (2**_DAY_BITS - 1)) + UNDATED,
        packed.astype(np.int8) & (2**_FLAG_BITS - 1),
    )
