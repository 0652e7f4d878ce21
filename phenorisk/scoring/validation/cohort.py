"""A phenotype's incident cases, and how many people each rule leaves."""

from dataclasses import dataclass

import numpy as np

from phenorisk.records.layout import NEVER, UNDATED, Days
from phenorisk.scoring.arrays import Flags
from phenorisk.scoring.lookback import MIN_HISTORY_DAYS
from phenorisk.scoring.validation.diagnoses import Dates, Diagnoses
from phenorisk.scoring.validation.findings import Metric, tally
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.phenotypes import Phenotype


@dataclass(frozen=True)
class Cohort:
    """The arrays are by row of the snapshot."""

    id: str
    members: Flags
    onset: Days
    """The first sign of the disease, confirmed or not. From then on, a person is no longer at risk."""
    ever_related: Flags
    cases: Dates
    """Incident and confirmed, with the day of diagnosis."""
    attrition: list[Metric]


@dataclass(frozen=True)
class Cases:
    """Those who can be matched, with their index dates."""

    index: Dates
    diagnosed: Days
    attrition: list[Metric]


class _Attrition:
    def __init__(self, people: int) -> None:
        self.kept = np.ones(people, bool)
        self.steps: list[Metric] = []

    def keep(self, rule: str, passes: Flags) -> None:
        self.kept &= passes
        self.steps.append(tally("attrition", self.kept.sum(), rule))


def find_cohort(study: Study, phenotype: Phenotype, diagnoses: Diagnoses, members: Flags) -> Cohort:
    people, registry = study.people, study.registry(phenotype)
    everyone = len(people)
    first_code = diagnoses.own.earliest(everyone)
    entry = first_code if registry is None else registry.earliest(everyone)
    by_codes = registry is None or study.design.paper
    day = first_code if by_codes else entry

    flow = _Attrition(everyone)
    flow.keep("people" if members.all() else "people held out from fitting", members)
    if phenotype.sex:
        flow.keep("of the phenotype's sex", study.of_sex(phenotype))
    members = flow.kept.copy()
    flow.keep("with a code of the phenotype" if by_codes else "in the site's cohort", day < NEVER)
    if by_codes and registry is not None:
        flow.keep("in the site's cohort", entry < NEVER)
    if by_codes and study.design.two_dates:
        flow.keep("coded on two distinct dates", diagnoses.second.earliest(everyone) < NEVER)
    dated = (first_code > UNDATED) & (day < diagnoses.history.earliest(everyone))
    flow.keep("not first seen as past history, or undated", dated)
    if not study.design.paper:
        so_far = np.flatnonzero(flow.kept)
        observed = np.zeros(everyone, bool)
        observed[so_far] = study.people.observed_until(so_far, day[so_far]) > UNDATED
        flow.keep("under observation when diagnosed", observed)
    cases = np.flatnonzero(flow.kept)
    related = diagnoses.related.earliest(everyone) < NEVER
    return Cohort(
        phenotype.id, members, np.minimum(first_code, entry), related, Dates(cases, day[cases]), flow.steps
    )


def eligible_cases(study: Study, cohort: Cohort) -> Cases:
    design, people, person = study.design, study.people, cohort.cases.person
    flow = _Attrition(len(person))
    if design.paper:
        index = cohort.cases.day.astype("M8[D]").astype("M8[Y]").astype("M8[D]").astype(np.int32)
        alive = (people.birth[person] < index) & (people.death[person] >= index)
        flow.keep("alive at the index date", alive)
    else:
        index = cohort.cases.day - design.gap_days
        flow.keep("undiagnosed at the index date", cohort.onset[person] >= index)
        long_enough = people.first_observed[person] <= index - MIN_HISTORY_DAYS
        flow.keep("with enough history at the index date", long_enough & (study.counts.at(person, index) > 0))
    if flow.kept.sum() > design.max_cases:
        drawn = design.random(cohort.id, "cases").choice(np.flatnonzero(flow.kept), design.max_cases, False)
        flow.keep("drawn at random", np.isin(np.arange(len(person)), drawn))
    return Cases(Dates(person, index)[flow.kept], cohort.cases.day[flow.kept], cohort.attrition + flow.steps)
