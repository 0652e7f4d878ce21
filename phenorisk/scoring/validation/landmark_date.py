"""Choosing the landmark: the date on which everyone is scored, as in real use, and then followed.

The choice looks at periods of observation and deaths, never at diagnoses.
"""

from dataclasses import dataclass

import numpy as np

from phenorisk.errors import InputError
from phenorisk.records.layout import Days, date_of, day_of
from phenorisk.scoring.lookback import MIN_HISTORY_DAYS
from phenorisk.scoring.validation.design import YEAR_DAYS, Design
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.people import People

_LONGEST_DEFAULT_YEARS = 5
_SHARE_OF_BUSIEST = 0.8


@dataclass(frozen=True)
class Landmark:
    description: str
    horizon_years: int
    observed: Dates
    """Everyone who is under observation on their landmark."""
    until: Days
    """The last day of that observation."""

    @property
    def horizon_days(self) -> int:
        return _days(self.horizon_years)


def _days(years: int) -> int:
    return int(years * YEAR_DAYS)


def choose_landmark(people: People, design: Design, end: int, *, calendar: bool) -> Landmark:
    """Date-shifted records share no calendar, so there the landmark is a time since first observed."""
    years = design.horizon_years or _usual_horizon(people)
    on_calendar = calendar or design.landmark is not None
    origin = np.zeros(len(people.period_person), np.int32)
    if not on_calendar:
        origin = people.first_observed[people.period_person]
    if design.landmark:
        offset = day_of(design.landmark)
        if offset + _days(years) > end:
            raise InputError(
                f"The landmark {design.landmark} needs {years} years of records after it, and they end on "
                f"{date_of(end - 1)}. Set an earlier landmark, or fewer horizon_years."
            )
    else:
        offset = _latest_busy_day(people, origin, _days(years), end)
    day = origin + offset
    holds = (people.period_start <= day) & (day <= people.period_end)
    when = f"on {date_of(offset)}" if on_calendar else f"{offset:,} days after they were first observed"
    return Landmark(when, years, Dates(people.period_person, day)[holds], people.period_end[holds])


def _usual_horizon(people: People) -> int:
    """Half of the typical record, which leaves the other half to look back on."""
    lengths = people.period_end - people.period_start + 1
    typical = (
        np.median(np.bincount(people.period_person, lengths)[people.period_person]) if len(lengths) else 0
    )
    return int(np.clip(round(typical / YEAR_DAYS) // 2, 1, _LONGEST_DEFAULT_YEARS))


def _latest_busy_day(people: People, origin: Days, horizon: int, end: int) -> int:
    """The latest day on which nearly as many people as ever have a history and a whole follow-up."""
    person = people.period_person
    first = np.maximum(people.period_start, people.first_observed[person] + MIN_HISTORY_DAYS) - origin
    died = people.period_end == people.death[person]
    last = np.minimum(people.period_end - np.where(died, 0, horizon - 1), end - horizon) - origin
    first, last = np.sort(first[first <= last]), np.sort(last[first <= last])
    if not len(first):
        return MIN_HISTORY_DAYS if origin.any() else end - horizon
    days = np.arange(first[0], last[-1] + 1)
    usable = first.searchsorted(days, side="right") - last.searchsorted(days)
    return int(days[usable >= _SHARE_OF_BUSIEST * usable.max()][-1])
