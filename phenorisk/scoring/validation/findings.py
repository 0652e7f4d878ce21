"""What validation finds for one phenotype. All of it is aggregate."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from phenorisk.scoring.arrays import Floats, Rows

# A count of people under this is never shown outside the results database.
SMALLEST_COUNT = 11
EVERYONE = "all"
Z_95 = 1.959964


class Verdict(StrEnum):
    VALIDATED = "validated"
    NO_BETTER = "no_better"
    TOO_FEW_CASES = "too_few_cases"
    NOT_VALIDATED = "not_validated"


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None
    """With `low`, a 95% interval."""


@dataclass(frozen=True)
class Metric:
    name: str
    estimate: Estimate
    n: int | None = None
    subgroup: str = EVERYONE


def tally(name: str, people: int | np.integer, subgroup: str = EVERYONE) -> Metric:
    return Metric(name, Estimate(float(people)), int(people), subgroup)


def normal(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(value - Z_95 * error), float(value + Z_95 * error))


def ratio(log_value: float, error: float) -> Estimate:
    return Estimate(*np.exp(np.minimum(log_value + Z_95 * error * np.array([0, -1, 1]), 700)).tolist())


@dataclass(frozen=True)
class Curve:
    quartile: int
    day: Rows
    survival: Floats
    low: Floats
    high: Floats
    at_risk: NDArray[np.int64]
    deaths: NDArray[np.int64]
    """Up to and including each day."""


@dataclass(frozen=True)
class Findings:
    verdict: Verdict = Verdict.TOO_FEW_CASES
    metrics: list[Metric] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why a part is missing. They hold no counts of people."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.verdict, self.metrics + other.metrics, self.curves + other.curves, self.notes + other.notes
        )

    def named(self, name: str) -> dict[str, Metric]:
        """By subgroup."""
        return {metric.subgroup: metric for metric in self.metrics if metric.name == name}

    def overall(self, name: str) -> Estimate:
        found = self.named(name).get(EVERYONE)
        return found.estimate if found else Estimate(None)
