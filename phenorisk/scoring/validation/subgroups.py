"""Concordance overall, within subgroups, and from each domain of the record."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import Sex
from phenorisk.scoring.arrays import Flags, Floats
from phenorisk.scoring.model import Model
from phenorisk.scoring.validation.discrimination import concordance, wins
from phenorisk.scoring.validation.findings import EVERYONE, SMALLEST_COUNT, Estimate, Metric
from phenorisk.scoring.validation.matched_sets import Matched
from phenorisk.scoring.validation.observations import Observations
from phenorisk.scoring.validation.people import People, years_of

_CARE = np.array(["low", "middle", "high"])
_SEXES = np.array([sex.name.lower() for sex in Sex])


def concordances(
    model: Model, people: People, matched: Matched, seen: Observations, random: np.random.Generator
) -> Iterator[Metric]:
    def measured(name: str, score: Floats, subgroup: str = EVERYONE, counted: Flags | bool = True) -> Metric:
        won, pairs = wins(matched.sets, score, counted)
        sets = int(np.count_nonzero(pairs))
        estimate = concordance(won, pairs, random) if sets >= SMALLEST_COUNT else Estimate(None)
        return Metric(name, estimate, sets, subgroup)

    yield measured("concordance", seen.score)
    yield measured("concordance_code_count", seen.code_count.astype(float))
    for subgroup, counted in _subgroups(people, matched, seen):
        yield measured("concordance", seen.score, subgroup, counted)
    for domain in sorted({feature.domain for feature in model.features}):
        part = seen.features @ np.array([f.weight * (f.domain is domain) for f in model.features])
        yield measured("concordance_domain_alone", part, f"domain={domain}")
        yield measured("concordance_domain_removed", seen.score - part, f"domain={domain}")


def _subgroups(people: People, matched: Matched, seen: Observations) -> Iterator[tuple[str, Flags]]:
    """A set belongs where its case does."""
    sets = matched.sets
    cases, case = matched.members[sets.case_rows], seen[sets.case_rows]
    thirds = np.searchsorted(np.quantile(case.code_count, [1 / 3, 2 / 3]), case.code_count)
    years = years_of(cases.day)
    labels = {
        "sex": (case.sex, _SEXES[case.sex]),
        "age": _spans(case.age, 10),
        "race": (people.race[cases.person],) * 2,
        "ethnicity": (people.ethnicity[cases.person],) * 2,
        "use_of_care": (thirds, _CARE[thirds]),
        "period": _spans(years, 5 if np.ptp(years) <= 30 else 20),
    }
    for kind, (key, names) in labels.items():
        for first in np.unique(key, return_index=True)[1]:
            yield f"{kind}={names[first]}", (names == names[first])[sets.number]
    # A related diagnosis raises the score by itself, so here the control must share it too.
    for related in (False, True):
        alike = seen.related == related
        if (both := alike & alike[sets.of_case()])[~sets.is_case].any():
            yield f"related_diagnosis={str(related).lower()}", both


def _spans(values: NDArray[np.int32], width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    start = values // width * width
    return start, np.array([f"{first}-{first + width - 1}" for first in start.tolist()])
