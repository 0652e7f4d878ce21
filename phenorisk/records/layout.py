"""What a snapshot holds, and in which files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import IntEnum
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.vocabularies.codes import Code, Domain

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
CODES_FILE = "codes.json"
MAX_SHARD_SIZE = 2**17
# How the source value of a MEASUREMENT row that holds one of our own scores begins. It is never a record.
OWN_ROWS = "phenorisk:"

# Dates are handled as days since 1970, as Arrow stores them.
Days = NDArray[np.int32]
EPOCH = date(1970, 1, 1)
# The day of a diagnosis with no usable date: before every index date, and in no look-back window.
UNDATED = (date.min - EPOCH).days
NEVER = np.iinfo(np.int32).max
# Date-shifted research data reaches the 2200s; 9999-12-31 is a placeholder.
LAST_REAL_DAY = (date(2500, 1, 1) - EPOCH).days


class Sex(IntEnum):
    UNKNOWN = 0
    MALE = 1
    FEMALE = 2


class Flag(IntEnum):
    NONE = 0
    LOW = 1
    HIGH = 2


# Sorted by person_id, across shards too.
PEOPLE = pa.schema(
    {
        "person_id": pa.int64(),
        "sex": pa.int8(),
        "birth_date": pa.date32(),
        "death_date": pa.date32(),
        "race": pa.string(),
        "ethnicity": pa.string(),
        "source_id": pa.string(),
    }
)
# `person` is a row of the shard's people. Periods are sorted, and those that overlap or touch are joined.
PERIODS = pa.schema({"person": pa.int32(), "start": pa.date32(), "end": pa.date32()})
# `code_id` is a position among the snapshot's codes. Sorted by person, code and date, with no repeats.
EVENTS = pa.schema({"person": pa.int32(), "code_id": pa.int32(), "date": pa.date32(), "flag": pa.int8()})


@dataclass(frozen=True, order=True)
class SourceCode:
    """One way in which the source recorded something."""

    identity: tuple[bool, str]
    """(Is it a visit, its best coding or else its text). Equal identities count as one distinct code."""
    domain: Domain
    codings: tuple[Code, ...]
    """Every code that the record gives for it, best first. None, if no vocabulary could be told."""
    table: str
    route: str
    """Where the best coding came from, or why there is none."""
    name: str = ""
    history: bool = False
    """It says that the person once had this, not when."""


def source_code(
    domain: Domain, codings: tuple[Code, ...], table: str, route: str, name: str = "", history: bool = False
) -> SourceCode:
    identity = (domain is Domain.VISIT, str(codings[0]) if codings else name)
    return SourceCode(identity, domain, codings, table, route, name, history)


@dataclass(frozen=True)
class CodeUse:
    code: SourceCode
    events: int
    people: int


def identities(uses: Sequence[CodeUse]) -> NDArray[np.int32]:
    """For each of the sorted codes, a number that it shares with the others that count as the same code."""
    names = [use.code.identity for use in uses]
    return np.cumsum([i > 0 and name != names[i - 1] for i, name in enumerate(names)], dtype=np.int32)


@dataclass(frozen=True)
class Note:
    """How many rows of a table met one of the rules for imperfect data."""

    table: str
    rule: str
    rows: int


@dataclass(frozen=True)
class Manifest:
    format_version: int
    shards: int
    people: int
    deaths: int
    first_event: date | None
    last_event: date | None
    events_end: date | None
    """The last clinical event, a few stray dates aside."""
    notes: list[Note]


def shard_file(folder: Path, kind: str, shard: int) -> Path:
    return folder / kind / f"{shard:05}.parquet"


def days(column: pa.Array | pa.ChunkedArray, missing: int) -> Days:
    numbers: Days = column.cast(pa.int32()).fill_null(missing).to_numpy()
    return numbers


def day_of(when: date) -> int:
    return (when - EPOCH).days


def date_of(day: int) -> date:
    return date.fromordinal(EPOCH.toordinal() + int(day))
