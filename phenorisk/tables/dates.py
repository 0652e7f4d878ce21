"""Dates in the spellings that databases and spreadsheets export, taken as written, with no zone shift."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.tables.values import text, without_null_spellings

DateOrder = Literal["day-first", "month-first"]

_TIME_OF_DAY = r"(?:[T ]|, )\d{1,2}[:.]\d\d[:.\d]*(?: ?[AaPp][Mm])? ?(?:Z|UTC|[-+]\d[\d:]*)?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = r"(?P<month>[a-z]{3})[a-z]*\.?"
_UNAMBIGUOUS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<day>\d\d?)[-/ ]?{_MONTH}[-/ ]?(?P<year>\d{{4}})",
        rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")


@dataclass
class DateColumn:
    """Reads one column, batch by batch. A day above 12 settles how its other dates are to be read."""

    place: str
    order: DateOrder | None = None

    def __call__(self, column: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(column.type):
            return pc.local_timestamp(column).cast(pa.date32())
        if pa.types.is_date(column.type) or column.null_count == len(column):
            return (
                column.cast(pa.date32())
                if column.null_count < len(column)
                else pa.nulls(len(column), "date32")
            )
        column = text(column)
        try:
            return column.cast(pa.date32())
        except pa.ArrowInvalid:
            pass
        days = pc.replace_substring_regex(without_null_spellings(column), _TIME_OF_DAY, "")
        distinct = days.dictionary_encode()
        spellings = distinct.dictionary.to_pylist()
        self.order = self.order or _order_shown_by(spellings)
        return pa.array(list(map(self._parse, spellings)), pa.date32()).take(distinct.indices)

    def _parse(self, spelled: str) -> date:
        try:
            if parts := _YEAR_LAST.fullmatch(spelled):
                return self._year_last(*map(int, parts.groups()))
            for pattern in _UNAMBIGUOUS:
                if parts := pattern.fullmatch(spelled):
                    month = parts["month"].lower()
                    number = int(month) if month.isdigit() else _MONTHS.index(month) + 1
                    return date(int(parts["year"]), number, int(parts["day"]))
        except ValueError:
            pass
        shape = re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", spelled[:30]))
        raise InputError(
            f"{self.place} holds a value of the form {shape!r} that is not a date with a four-digit year"
            f"{f', read {self.order}' if self.order else ''}. Export dates as YYYY-MM-DD."
        )

    def _year_last(self, first: int, second: int, year: int) -> date:
        if not self.order and first != second:
            raise InputError(
                f"{self.place} holds dates like 01/02/2024, which may be January or February. "
                'Set date_order to "day-first" or "month-first".'
            )
        return date(year, second, first) if self.order == "day-first" else date(year, first, second)


def _order_shown_by(spellings: list[str]) -> DateOrder | None:
    for parts in filter(None, map(_YEAR_LAST.fullmatch, spellings)):
        if max(int(parts[1]), int(parts[2])) > 12:
            return "day-first" if int(parts[1]) > 12 else "month-first"
    return None
