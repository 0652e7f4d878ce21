"""FHIR dates as written, with no shift of time zone."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from functools import lru_cache

from phenorisk.fhir_adapter.problems import Unreadable
from phenorisk.fhir_adapter.resources import Period
from phenorisk.records.layout import LAST_REAL_DAY, UNDATED, day_of

_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")
DATE_LENGTH = len("YYYY-MM-DD")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_moment = datetime.fromisoformat


def _span(text: str) -> tuple[int, int]:
    if parts := _DATE.fullmatch(text):
        year, month, day = parts.groups()
        try:
            first = date(int(year), int(month or 1), int(day or 1))
        except ValueError:
            pass
        else:
            last_month = int(month or 12)
            last = date(first.year, last_month, int(day or monthrange(first.year, last_month)[1]))
            return day_of(first), day_of(last)
    raise Unreadable("has a date that is not YYYY, YYYY-MM or YYYY-MM-DD")


@lru_cache(2**16)
def _last_day(text: str) -> int:
    day = _span(text)[1]
    return day if day <= LAST_REAL_DAY else UNDATED


def last_day(text: str | None) -> int:
    """A partial date counts from its last day, so only once all of it precedes an index date."""
    return _last_day(text[:DATE_LENGTH]) if text else UNDATED


def first_day(text: str) -> int:
    return _span(text[:DATE_LENGTH])[0]


def start_of(period: Period | None) -> str | None:
    return (period.start or period.end) if period else None


def end_of(period: Period | None) -> str | None:
    return (period.end or period.start) if period else None


def instant(text: str) -> float:
    """For putting versions in order, which is the one place where the zone matters."""
    try:
        return (_moment(text) - _EPOCH).total_seconds()
    except TypeError:  # it has no zone
        return (_moment(text).replace(tzinfo=UTC) - _EPOCH).total_seconds()
    except ValueError:
        return last_day(text) * 86_400.0
