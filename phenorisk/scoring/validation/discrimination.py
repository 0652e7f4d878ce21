"""How often a case outscores a control."""

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats
from phenorisk.scoring.validation.findings import Estimate, normal
from phenorisk.scoring.validation.sets import Sets

_RESAMPLES = 2_000


def wins(sets: Sets, score: Floats, counted: Flags | bool = True) -> tuple[Floats, Floats]:
    """For each set, the pairs in which the case scores higher, a tie being a half, and all its pairs."""
    pair = ~sets.is_case & counted
    return sets.total((np.sign(score[sets.of_case()] - score) + 1) / 2 * pair), sets.total(pair)


def concordance(won: Floats, pairs: Floats, random: np.random.Generator) -> Estimate:
    """The interval resamples sets. They come in few kinds, so it is enough to draw how many of each."""
    kinds, sets = np.unique((won + 1j * pairs)[pairs > 0], return_counts=True)
    drawn = random.multinomial(sets.sum(), sets / sets.sum(), _RESAMPLES) @ np.c_[kinds.real, kinds.imag]
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
    return Estimate(float(won.sum() / pairs.sum()), float(low), float(high))


def auc(score: Floats, is_case: Flags, weight: Floats) -> tuple[float, Floats]:
    """The area, and each person's influence on it, whose squares sum to its variance (DeLong's)."""
    _, rank = np.unique(score, return_inverse=True)
    share = weight / np.where(is_case, weight[is_case].sum(), weight[~is_case].sum())
    cases, others = (np.bincount(rank, share * side) for side in (is_case, ~is_case))
    placement = np.where(
        is_case, (others.cumsum() - others / 2)[rank], (1 - cases.cumsum() + cases / 2)[rank]
    )
    area = float((share * placement)[is_case].sum())
    return area, share * (placement - area)


def matched_auc(sets: Sets, score: Floats) -> Estimate:
    """Over all pairs of a case and a control. Sets, not people, are the independent units."""
    area, influence = auc(score, sets.is_case, sets.weight)
    return with_interval(area, sets.total(influence))


def with_interval(area: float, influence: Floats) -> Estimate:
    found = normal(area, float(np.linalg.norm(influence)))
    return Estimate(area, max(found.low or 0, 0), min(found.high or 0, 1))
