"""The landmark cohort: everyone observed who would have been `scored` on one date, and what became of them.

Death before a diagnosis is an outcome like any other: the diagnosis did not come. Those who leave before the
horizon have no known outcome, so others stand in for them, weighted by the inverse chance of staying.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.lookback import Status
from phenorisk.scoring.validation import leaving
from phenorisk.scoring.validation.cohort import Cohort
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.observations import Observations
from phenorisk.scoring.validation.study import Study

# Beyond this many, people who do not become cases are sampled, and weighted to make up for it.
MOST_PEOPLE = 50_000


@dataclass(frozen=True)
class Followed:
    members: Dates
    is_case: Flags
    left: Flags
    days: Rows
    """From the landmark to the diagnosis, death, leaving or the horizon."""
    stands_for: Floats


@dataclass(frozen=True)
class Outcomes:
    person: Rows
    seen: Observations
    is_case: Flags
    left: Flags
    days: Rows
    stands_for: Floats
    """How many people of the whole cohort, by the sampling alone."""

    @cached_property
    def weight(self) -> Floats:
        """Also allowing for those who left, whose own weight is zero."""
        return leaving.weights(self.seen, self.days, self.left, self.stands_for)

    @property
    def known(self) -> Flags:
        return self.weight > 0

    @property
    def cases(self) -> int:
        return int((self.is_case & self.known).sum())


def follow(study: Study, cohort: Cohort) -> Followed:
    landmark, people = study.landmark, study.people
    person, day = landmark.observed.person, landmark.observed.day
    diagnosed = cohort.cases.earliest(len(people))[person]
    last = np.minimum(landmark.until, day + landmark.horizon_days - 1)
    is_case = diagnosed <= last
    left = ~is_case & (last < day + landmark.horizon_days - 1) & (last != people.death[person])
    at_risk = cohort.members[person] & (cohort.onset[person] >= day)
    share = np.where(
        is_case,
        min(1, study.design.max_cases / max(1, int(is_case[at_risk].sum()))),
        min(1, MOST_PEOPLE / max(1, int(cohort.members[person].sum()))),
    )
    kept = at_risk & (study.design.random("landmark").random(len(person)) < share)
    days = np.minimum(diagnosed, last).astype(np.int64) - day
    return Followed(landmark.observed[kept], is_case[kept], left[kept], days[kept], 1 / share[kept])


def outcomes(followed: Followed, seen: Observations) -> Outcomes:
    scored = seen.status == Status.SCORED
    fates = (followed.is_case, followed.left, followed.days, followed.stands_for)
    return Outcomes(followed.members.person[scored], seen[scored], *(part[scored] for part in fates))
