"""From a tuned score to the probability of a first diagnosis within a horizon."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import Sex
from phenorisk.scoring.arrays import Floats


class Traits(Protocol):
    """What is known of people at their index date without any score."""

    @property
    def age(self) -> NDArray[np.int32]: ...
    @property
    def sex(self) -> NDArray[np.int8]: ...
    @property
    def code_count(self) -> NDArray[np.int32]: ...


def baseline_terms(people: Traits) -> Floats:
    """Curved in age and in use of care, so that a score earns nothing by standing in for either."""
    decades, care = (people.age - 60) / 10, np.log1p(people.code_count)
    return np.column_stack([decades, decades**2, people.sex == Sex.MALE, care, care**2])


@dataclass(frozen=True)
class Calibration:
    horizon_years: int
    intercept: float
    coefficients: tuple[float, ...]
    """Of the baseline terms, and then of the score."""
    least: tuple[float, ...]
    most: tuple[float, ...]
    """The range of each term in the people with a known outcome. Beyond it, a term is held at the edge."""
    checked: bool = False
    """Whether it has passed its check on held-out people."""

    def log_odds(self, score: Floats, people: Traits) -> Floats:
        terms = np.column_stack([baseline_terms(people), score]).clip(self.least, self.most)
        # Term by term rather than by BLAS, so that one person gets the very number that a batch gives.
        weighted = (term * factor for term, factor in zip(terms.T, self.coefficients, strict=True))
        return sum(weighted, np.full(len(score), self.intercept))

    def probability(self, score: Floats, people: Traits) -> Floats:
        return np.asarray(1 / (1 + np.exp(-self.log_odds(score, people))))
