"""The people and dates on which a phenotype is fitted or judged, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from phenorisk.scoring.arrays import Flags
from phenorisk.scoring.model import Model
from phenorisk.scoring.validation.cohort import Cases, eligible_cases, find_cohort
from phenorisk.scoring.validation.diagnoses import Diagnoses
from phenorisk.scoring.validation.landmark import Followed, Outcomes, follow, outcomes
from phenorisk.scoring.validation.matched_sets import Matched, match_cases
from phenorisk.scoring.validation.observations import Observations, observe
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.phenotypes import Phenotype


@dataclass(frozen=True)
class Sample:
    cases: Cases
    matched: Matched
    followed: Followed


@dataclass(frozen=True)
class ScoredSample:
    cases: Observations
    matched: Observations
    landmark: Outcomes


def draw(study: Study, phenotype: Phenotype, diagnoses: Diagnoses, members: Flags, ratio: int) -> Sample:
    """Nobody outside `members` gets into any part of it."""
    cohort = find_cohort(study, phenotype, diagnoses, members)
    cases = eligible_cases(study, cohort)
    return Sample(cases, match_cases(study, cohort, cases, ratio), follow(study, cohort))


def score_samples(study: Study, models: Sequence[Model], samples: Sequence[Sample]) -> list[ScoredSample]:
    """Each by its own model or, given one model, all by that."""
    wanted = [
        (number % len(models), dates)
        for number, sample in enumerate(samples)
        for dates in (sample.cases.index, sample.matched.members, sample.followed.members)
    ]
    seen = iter(observe(study, models, wanted) if samples else ())
    return [ScoredSample(next(seen), next(seen), outcomes(s.followed, next(seen))) for s in samples]
