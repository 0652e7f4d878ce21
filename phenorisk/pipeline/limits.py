"""Who gets a row. Limits change nobody's score or percentile, and no scorecard or verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.omop_adapter.cohorts import read_cohort
from phenorisk.omop_adapter.reader import open_cdm
from phenorisk.pipeline.settings import Settings

PersonIds = NDArray[np.int64]


@dataclass(frozen=True)
class Limits:
    min_age: int | None = None
    max_age: int | None = None
    included: dict[int, PersonIds] = field(default_factory=dict)
    excluded: dict[int, PersonIds] = field(default_factory=dict)
    """By cohort id, its distinct members in order."""

    def admit(self, person_id: PersonIds, age: NDArray[np.int32]) -> NDArray[np.bool_]:
        admitted = (age >= (self.min_age or 0)) & ~_in_any(person_id, self.excluded.values())
        if self.max_age is not None:
            admitted &= age <= self.max_age
        return admitted & _in_any(person_id, self.included.values()) if self.included else admitted


def _in_any(person_id: PersonIds, cohorts: Iterable[PersonIds]) -> NDArray[np.bool_]:
    found = np.zeros(len(person_id), bool)
    for members in cohorts:
        found |= members.take(members.searchsorted(person_id), mode="clip") == person_id
    return found


def check_limits(settings: Settings) -> None:
    if settings.max_age is not None and (settings.min_age or 0) > settings.max_age:
        raise InputError("--min-age is above --max-age, which leaves nobody.")
    if (settings.include_cohort or settings.exclude_cohort) and not settings.omop:
        raise InputError("--include-cohort and --exclude-cohort read an OMOP COHORT table, so need --omop.")


def read_limits(settings: Settings, work: Path) -> Limits:
    """Any row makes a member: a review or a hospice stay may be dated after the last clinical event."""
    if not (settings.include_cohort or settings.exclude_cohort):
        return Limits(settings.min_age, settings.max_age)
    with open_cdm(settings.require("omop"), settings, work) as cdm:
        included, excluded = (
            {id_: np.unique(read_cohort(cdm, id_)["subject_id"].to_numpy()) for id_ in ids}
            for ids in (settings.include_cohort, settings.exclude_cohort)
        )
    return Limits(settings.min_age, settings.max_age, included, excluded)
