"""Survival of the cases, by quartile of the score that they had before diagnosis."""

from dataclasses import dataclass

import numpy as np
from statsmodels.duration.survfunc import survdiff

from phenorisk.records.layout import Sex
from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.lookback import whole_years
from phenorisk.scoring.validation.cohort import Cases
from phenorisk.scoring.validation.cox import cox
from phenorisk.scoring.validation.design import FEWEST_CASES, YEAR_DAYS
from phenorisk.scoring.validation.findings import SMALLEST_COUNT, Estimate, Findings, Metric, ratio, tally
from phenorisk.scoring.validation.kaplan_meier import kaplan_meier
from phenorisk.scoring.validation.observations import Observations
from phenorisk.scoring.validation.study import Study

_PAPER_DAYS = int(6 * YEAR_DAYS)
_SOON_DAYS = 90
# Every quarter, for ten years.
_CURVE_DAYS = (np.arange(41) * YEAR_DAYS / 4).astype(np.int64)


@dataclass(frozen=True)
class _FollowUp:
    seen: Observations
    time: Rows
    died: Flags


def survival(study: Study, cases: Cases, seen: Observations, random: np.random.Generator) -> Findings:
    if not study.snapshot.manifest.deaths:
        return Findings(notes=["No survival analysis: the source records no deaths."])
    if study.design.paper:
        return _by_quartile(study, _as_published(study, cases, seen), random)
    follow_up = _from_diagnosis(study, cases, seen)
    return _by_quartile(study, follow_up, random) + _uncounted(study, cases, follow_up)


def _uncounted(study: Study, cases: Cases, follow_up: _FollowUp) -> Findings:
    """Where a period ends at the last event, it ends just before most deaths, and survival looks too good."""
    death = study.people.death[cases.index.person].astype(np.int64)
    missed = ~follow_up.died & (death - cases.diagnosed - follow_up.time <= _SOON_DAYS)
    note = (
        f"Survival is overstated: many deaths came within {_SOON_DAYS} days after observation ended, and are "
        "not counted. Extend observation periods to the date of death."
    )
    many = missed.sum() >= max(SMALLEST_COUNT, follow_up.died.sum() / 10)
    return Findings(metrics=[tally("deaths_just_after_leaving", missed.sum())], notes=[note] if many else [])


def _by_quartile(study: Study, follow_up: _FollowUp, random: np.random.Generator) -> Findings:
    time, died, score = follow_up.time, follow_up.died, follow_up.seen.score
    counts = [tally("survival_cases", len(time)), tally("deaths", died.sum())]
    if len(time) < FEWEST_CASES or died.sum() < SMALLEST_COUNT:
        who = "cases of the commonest age and sex" if study.design.paper else "cases while under observation"
        return Findings(metrics=counts, notes=[f"No survival analysis: too few deaths among {who}."])
    quartile = quartiles(score)
    curves = []
    for number in np.unique(quartile).tolist():
        inside = quartile == number
        days = _CURVE_DAYS[time[inside].max() >= _CURVE_DAYS]
        curves.append(kaplan_meier(number, time[inside], died[inside], days, study.design.bootstraps, random))
    if len(curves) == 1:
        return Findings(metrics=counts, curves=curves, notes=["Too many cases tie to form quartiles."])
    found = Findings(metrics=[*counts, *log_rank(time, died, quartile)], curves=curves)
    return found if study.design.paper else found + _adjusted(follow_up)


def quartiles(score: Floats) -> Rows:
    """1 to 4, by the share who score strictly lower. People who tie stay together."""
    return 4 * np.sort(score).searchsorted(score) // len(score) + 1


def log_rank(time: Rows, died: Flags, group: Rows) -> list[Metric]:
    try:
        statistic, p = survdiff(time, died, group)
    except np.linalg.LinAlgError:  # A group had left before the first death.
        return []
    return [
        Metric("logrank_chi2", Estimate(float(statistic)), len(time)),
        Metric("logrank_p", Estimate(float(p)), len(time)),
    ]


def _from_diagnosis(study: Study, cases: Cases, seen: Observations) -> _FollowUp:
    """A death after observation ends is not counted, since others who left may have died unrecorded."""
    last = study.people.observed_until(cases.index.person, cases.diagnosed)
    return _FollowUp(
        seen, last.astype(np.int64) - cases.diagnosed, study.people.death[cases.index.person] == last
    )


def _as_published(study: Study, cases: Cases, seen: Observations) -> _FollowUp:
    person = cases.index.person
    age = whole_years(study.people.birth[person], cases.diagnosed)
    typical = (age == np.bincount(age).argmax()) & (seen.sex == np.bincount(seen.sex).argmax())
    kept = typical & (cases.diagnosed < study.end - _PAPER_DAYS)
    lived = (study.people.death[person].astype(np.int64) - cases.index.day)[kept]
    return _FollowUp(seen[kept], np.minimum(lived, _PAPER_DAYS), lived <= _PAPER_DAYS)


def _adjusted(follow_up: _FollowUp) -> Findings:
    """Per standard deviation of the score, ten years of age, and doubling of the count of codes."""
    seen = follow_up.seen
    terms = {
        "score": seen.score / seen.score.std(),
        "age": seen.age / 10,
        "male": (seen.sex == Sex.MALE).astype(float),
        "use_of_care": np.log2(seen.code_count),
    }
    terms = {name: term for name, term in terms.items() if np.ptp(term)}
    if not (fit := cox(follow_up.time, follow_up.died, np.column_stack(list(terms.values())))):
        return Findings(notes=["No Cox model: it has no finite estimate in these cases."])
    metrics, people = [], len(follow_up.time)
    for name, log_ratio, error, p in zip(terms, *vars(fit).values(), strict=True):
        metrics += [
            Metric("hazard_ratio", ratio(log_ratio, error), people, f"term={name}"),
            Metric("proportional_hazards_p", Estimate(float(p)), people, f"term={name}"),
        ]
    return Findings(metrics=metrics)
