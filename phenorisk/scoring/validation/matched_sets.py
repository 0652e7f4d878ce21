"""Each case with its controls, who take the case's index date, and the balance between the two."""

from dataclasses import dataclass

import numpy as np

from phenorisk.records.layout import NEVER, Days, Sex
from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.lookback import MIN_HISTORY_DAYS
from phenorisk.scoring.validation import matching
from phenorisk.scoring.validation.cohort import Cases, Cohort
from phenorisk.scoring.validation.design import YEAR_DAYS
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.findings import Estimate, Metric, tally
from phenorisk.scoring.validation.sets import Sets
from phenorisk.scoring.validation.study import Study

_UNMATCHED_SAMPLE = 50_000


@dataclass(frozen=True)
class Matched:
    members: Dates
    """With their index dates."""
    sets: Sets
    balance: list[Metric]


@dataclass(frozen=True)
class MatchedCohort:
    """For export. Each case is followed by its controls."""

    person_id: Rows
    index_day: Days
    is_case: Flags


@dataclass(frozen=True)
class _Controls:
    """Candidates: a person may be a control for a case whose `when` lies from `start` to `end`."""

    study: Study
    cases: Cases
    person: Rows
    start: Days
    end: Days
    when: Days

    def care(self, person: Rows, day: Days) -> Floats:
        """The log count that is matched on. Minus infinity for none, which is not enough history."""
        study = self.study
        count = study.people.diagnoses[person] if study.design.paper else study.counts.at(person, day)
        with np.errstate(divide="ignore"):
            return np.log(count, dtype=np.float64)

    def care_if_eligible(self, case: Rows, control: Rows) -> Floats:
        when, care = self.when[case], np.full(len(case), -np.inf)
        fits = np.flatnonzero((self.start[control] <= when) & (when <= self.end[control]))
        care[fits] = self.care(self.person[control[fits]], self.cases.index.day[case[fits]])
        return care


def _risk_sets(study: Study, cohort: Cohort, cases: Cases) -> _Controls:
    """Alive, observed and free of the disease on the case's day of diagnosis. Some become cases later."""
    people, person = study.people, study.people.period_person
    start = np.maximum(
        people.period_start, people.first_observed[person] + MIN_HISTORY_DAYS + study.design.gap_days
    )
    end = np.minimum(people.period_end, np.minimum(cohort.onset, people.death)[person] - 1)
    kept = cohort.members[person] & (start <= end)
    return _Controls(study, cases, person[kept], start[kept], end[kept], cases.diagnosed)


def _never_diagnosed(study: Study, cohort: Cohort, cases: Cases) -> _Controls:
    person = np.flatnonzero(cohort.members & (cohort.onset == NEVER) & ~cohort.ever_related)
    people = study.people
    return _Controls(study, cases, person, people.birth[person] + 1, people.death[person], cases.index.day)


def match_cases(study: Study, cohort: Cohort, cases: Cases, ratio: int) -> Matched:
    design, people = study.design, study.people
    random = design.random(cohort.id, "matching")
    controls = (_never_diagnosed if design.paper else _risk_sets)(study, cohort, cases)
    case_care = controls.care(cases.index.person, cases.index.day)
    unmatched, unmatched_care = _drawn_without_matching(controls, random)
    width = design.caliper * _pooled_spread(case_care[np.isfinite(case_care)], unmatched_care)

    def distance(case: Rows, control: Rows) -> Floats:
        # On the log scale one code more is nearer than one code fewer, which would tilt every set one way.
        with np.errstate(invalid="ignore"):
            apart = controls.care_if_eligible(case, control) - case_care[case]
        evenly = np.log1p(np.abs(np.expm1(apart)).round(9))
        return np.where(np.abs(apart) <= width, evenly / max(width, 1e-9), np.inf)

    strata = matching.strata(people.sex, people.birth_year)
    pairs = matching.match(
        strata[cases.index.person], strata[controls.person], distance, ratio, random, reuse=not design.paper
    )
    matched, sizes = np.unique(pairs.case, return_counts=True)
    sets = Sets(np.repeat(np.arange(len(matched)), sizes + 1))
    person, day = np.zeros(len(sets.number), np.int64), cases.index.day[matched][sets.number]
    person[sets.is_case], person[~sets.is_case] = cases.index.person[matched], controls.person[pairs.control]
    members = Dates(person, day)
    return Matched(members, sets, _balance(controls, unmatched, members, sets))


def _drawn_without_matching(controls: _Controls, random: np.random.Generator) -> tuple[Dates, Floats]:
    """Eligible controls of any sex and age, at the cases' index dates."""
    sizes = [len(controls.when), len(controls.person)]
    case, control = (
        random.integers(sizes, size=(_UNMATCHED_SAMPLE, 2)).T if all(sizes) else np.zeros((2, 0), int)
    )
    care = controls.care_if_eligible(case, control)
    eligible = np.isfinite(care)
    return Dates(controls.person[control], controls.cases.index.day[case])[eligible], care[eligible]


def _pooled_spread(first: Floats, second: Floats) -> float:
    return float(np.sqrt((first.var() + second.var()) / 2)) if len(first) and len(second) else 0.0


def _balance(controls: _Controls, unmatched: Dates, members: Dates, sets: Sets) -> list[Metric]:
    """Standardised differences, cases less controls, on the scale of the unmatched samples."""
    if not len(members) or not len(unmatched):
        return []
    people = controls.study.people

    def traits(dates: Dates) -> Floats:
        age = (dates.day - people.birth[dates.person]) / YEAR_DAYS
        care = controls.care(dates.person, dates.day).clip(min=0)
        return np.array([age, people.sex[dates.person] == Sex.MALE, care])

    def difference(trait: Floats, is_case: Flags) -> float:
        return float(trait[is_case].mean() - np.average(trait[~is_case], weights=sets.weight[~is_case]))

    metrics = []
    samples = map(traits, (controls.cases.index, unmatched, members))
    for name, cases, others, after in zip(("age", "male", "log count"), *samples, strict=True):
        spread = _pooled_spread(cases, others) or 1.0
        before = Estimate(float(cases.mean() - others.mean()) / spread)
        metrics += [
            Metric("balance_before", before, len(cases), name),
            Metric("balance_after", Estimate(difference(after, sets.is_case) / spread), len(sets), name),
        ]
    return metrics


def matching_counts(cases: Cases, matched: Matched) -> list[Metric]:
    sets, controls = len(matched.sets), matched.members.person[~matched.sets.is_case]
    return [
        *cases.attrition,
        tally("attrition", sets, "matched to a control"),
        tally("cases", sets),
        tally("unmatched_cases", len(cases.index) - sets),
        tally("controls", len(controls)),
        tally("distinct_controls", len(np.unique(controls))),
    ]
