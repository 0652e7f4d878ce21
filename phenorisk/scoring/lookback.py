"""What each person's record holds at their index date. Nothing on or after that date gets through."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from phenorisk.records.layout import NEVER, UNDATED, Days, Flag, day_of
from phenorisk.records.snapshot import Shard

MIN_HISTORY_DAYS = 365


class Status(IntEnum):
    SCORED = 0
    INACTIVE = 1
    INSUFFICIENT_HISTORY = 2
    DIAGNOSED = 3
    NO_ROW = 4
    """Not of the phenotype's sex."""


class Timing(StrEnum):
    """How a code must have been recorded for a feature to count. Only `tuned` goes past the first."""

    WINDOW = "in the window"
    YEAR = "in the last year"
    EVER = "at any time"
    HIGH = "high in the window"
    LOW = "low in the window"


@dataclass(frozen=True)
class Window:
    lookback_years: int
    inactive_days: int


@dataclass(frozen=True)
class Lookback:
    """One entry for each person who is born before their index date and not dead before it."""

    row: NDArray[np.int64]
    """In the shard."""
    person_id: NDArray[np.int64]
    index_day: Days
    last_contact: Days
    """The last event or visit before the index date, or UNDATED."""
    sex: NDArray[np.int8]
    age: NDArray[np.int32]
    code_count: NDArray[np.int32]
    """Distinct codes in the window."""
    status: NDArray[np.int8]
    """The person's status for any phenotype that they do not have."""
    recent: csr_array
    """People by codes: recorded in the window."""
    ever: csr_array
    """People by codes: recorded at any time before the index date."""
    recorded: Callable[[Timing], csr_array]
    """People by codes."""


def index_days(shard: Shard, as_of: date | None, clinical_codes: int) -> Days:
    """With no date, the day after each person's last clinical event; failing that, last visit or birth."""
    if as_of:
        return np.full(len(shard.person_id), day_of(as_of), np.int32)
    last_event = _per_person(
        np.maximum, np.where(shard.code < clinical_codes, shard.day, UNDATED), shard, UNDATED
    )
    last_sign = np.maximum(_per_person(np.maximum, shard.day, shard, UNDATED), shard.birth)
    return np.where(last_event > UNDATED, last_event, last_sign) + 1


def look_back(shard: Shard, identities: NDArray[np.int32], as_of: date | None, window: Window) -> Lookback:
    """`as_of` None is last-record, in which the dead keep their rows."""
    index = index_days(shard, as_of, len(identities))
    present = shard.birth < index
    if as_of:
        present &= shard.death >= index
    return look_back_from(shard, identities, index, present, window)


def look_back_from(
    shard: Shard, identities: NDArray[np.int32], index: Days, present: NDArray[np.bool_], window: Window
) -> Lookback:
    """`identities` has an entry for each clinical code; the codes past them are visits."""
    lengths = np.diff(shard.bounds)
    before = shard.day < np.repeat(np.where(present, index, UNDATED), lengths)
    last_contact = _per_person(np.maximum, (shard.day - UNDATED) * before, shard, 0) + UNDATED
    before &= shard.code < len(identities)
    in_window = before & (shard.day >= np.repeat(years_before(index, window.lookback_years), lengths))

    # A person's events of one code are neighbours, in order of date. So the code was ever recorded if the
    # last of them before the index date exists, and is in the window if that one is.
    continues = np.zeros(len(before), bool)
    continues[:-1] = before[1:] & (shard.code[1:] == shard.code[:-1])
    continues[shard.bounds[1:][lengths > 0] - 1] = False
    latest = before & ~continues
    row = np.flatnonzero(present)
    ever, recent = (
        _codes_by_person(shard, row, kept, len(identities)) for kept in (latest, latest & in_window)
    )

    def recorded(timing: Timing) -> csr_array:
        match timing:
            case Timing.WINDOW:
                return recent
            case Timing.YEAR:
                kept = latest & (shard.day >= np.repeat(years_before(index, 1), lengths))
            case Timing.EVER:  # An undated code may have been recorded after the index date.
                kept = latest & (shard.day > UNDATED)
            case _:
                kept = in_window & (shard.flag == Flag[timing.name])
        return _codes_by_person(shard, row, kept, len(identities))

    code_count = _distinct_per_row(recent, identities)
    status = np.select(
        [
            (first_observed(shard)[row] > index[row] - MIN_HISTORY_DAYS) | (code_count == 0),
            last_contact[row] < index[row] - window.inactive_days,
        ],
        [Status.INSUFFICIENT_HISTORY, Status.INACTIVE],
        Status.SCORED,
    )
    age = whole_years(shard.birth[row], index[row])
    return Lookback(
        row,
        shard.person_id[row],
        index[row],
        last_contact[row],
        shard.sex[row],
        age,
        code_count,
        status.astype(np.int8),
        recent,
        ever,
        recorded,
    )


def years_before(days: Days, years: int) -> Days:
    """The same day of the same month; 29 February becomes the 28th where it must."""
    dates = days.astype("M8[D]")
    month = dates.astype("M8[M]")
    then = month - 12 * years
    earlier = np.minimum(then + (dates - month), (then + 1).astype("M8[D]") - 1)
    return np.asarray(earlier, np.int32)


def whole_years(start: Days, end: Days) -> NDArray[np.int32]:
    def ordinal(days: Days) -> NDArray[np.int32]:
        month = days.astype("M8[D]").astype("M8[M]")
        return np.asarray(month.astype(np.int32) * 31 + days - month.astype("M8[D]").astype(np.int32))

    return (ordinal(end) - ordinal(start)) // (12 * 31)


def _per_person(reduction: np.ufunc, values: NDArray[np.int32], shard: Shard, if_none: int) -> Days:
    result = np.full(len(shard.person_id), if_none, np.int32)
    has_events = np.diff(shard.bounds) > 0
    result[has_events] = reduction.reduceat(values, shard.bounds[:-1][has_events])
    return result


def first_observed(shard: Shard) -> Days:
    """The start of observation or, for someone with no period, the first dated event or visit."""
    unknown = shard.observed_from == NEVER
    if not unknown.any():
        return shard.observed_from
    first_event = _per_person(np.minimum, np.where(shard.day > UNDATED, shard.day, NEVER), shard, NEVER)
    return np.where(unknown, first_event, shard.observed_from)


def _codes_by_person(shard: Shard, row: NDArray[np.int64], kept: NDArray[np.bool_], codes: int) -> csr_array:
    """Only people in `row` have kept events."""
    events = np.flatnonzero(kept)
    starts = np.append(np.searchsorted(events, shard.bounds[row]), len(events)).astype(np.int32)
    return csr_array((np.ones(len(events), bool), shard.code[events], starts), shape=(len(row), codes))


def _distinct_per_row(matrix: csr_array, identities: NDArray[np.int32]) -> NDArray[np.int32]:
    lengths: NDArray[np.int32] = np.diff(matrix.indptr)
    if not len(identities) or identities[-1] == len(identities) - 1:
        return lengths
    identity = identities[matrix.indices]
    repeats = np.flatnonzero(identity[1:] == identity[:-1]) + 1
    person = np.searchsorted(matrix.indptr, repeats, side="right") - 1
    within_person = matrix.indptr[person] != repeats
    return lengths - np.bincount(person[within_person], minlength=len(lengths)).astype(np.int32)
