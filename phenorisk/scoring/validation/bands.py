"""Cases and controls by band of the score: the share who are cases, and matched odds ratios."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.reference import Distribution
from phenorisk.scoring.validation.findings import SMALLEST_COUNT, Estimate, Metric, ratio
from phenorisk.scoring.validation.sets import Sets
from phenorisk.scoring.validation.shares import share

_FINE_EDGES = (*range(0, 91, 10), 95, 98)
_ODDS_EDGES = (0, 50, 75, 90)
# An odds ratio known no better than this, on the log scale, comes from bands that hardly share a set.
_WIDEST_ERROR = 3


def percentile_bands(percentile: Floats, is_case: Flags, edges: Sequence[int]) -> tuple[Rows, list[str]]:
    """Each person's band, and the bands' names. From the top down, small bands join the one below."""
    starts, ceiling = [], np.inf
    for edge in reversed(edges[1:]):
        sides = (percentile < edge, (edge <= percentile) & (percentile < ceiling))
        if all(np.bincount(is_case[side], minlength=2).min() >= SMALLEST_COUNT for side in sides):
            starts.append(ceiling := edge)
    starts = [0, *reversed(starts)]
    names = [f"percentile={low}-{high}" for low, high in pairwise([*starts, 100])]
    return np.searchsorted(starts, percentile, side="right") - 1, names


def share_by_percentile(sets: Sets, score: Floats) -> list[Metric]:
    """Percentiles are those of the matched sample, weighted to 1:1, in which half of everyone is a case."""
    _, rank = np.unique(score, return_inverse=True)
    people = np.bincount(rank, sets.weight)
    percentile = 100 * (people.cumsum() - people).clip(min=0) / people.sum()
    band, names = percentile_bands(percentile[rank], sets.is_case, _FINE_EDGES)
    return [
        Metric("share_of_cases", share(sets.is_case[inside], sets.weight[inside]), int(inside.sum()), name)
        for number, name in enumerate(names)
        for inside in [band == number]
    ]


def odds_ratios(sets: Sets, score: Floats, reference: Distribution) -> list[Metric]:
    """By the published percentile, against the lowest band."""
    percentile = np.nan_to_num(reference.percentiles[reference.knots.searchsorted(score)])
    band, names = percentile_bands(percentile, sets.is_case, _ODDS_EDGES)
    if len(names) == 1:
        return []
    log_ratios, errors = conditional_logit(sets, np.eye(len(names))[band, 1:])
    if not (errors < _WIDEST_ERROR).all():
        return []
    estimates = [Estimate(1.0), *map(ratio, log_ratios, errors)]
    return list(map(Metric, ["odds_ratio"] * len(names), estimates, np.bincount(band).tolist(), names))


def conditional_logit(sets: Sets, terms: Floats) -> tuple[Floats, Floats]:
    """Coefficients and their standard errors."""

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        lost, slope = sets.loss(terms @ coefficients)
        return lost, slope @ terms

    best = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="BFGS").x
    chance = sets.chances(terms @ best)
    centred = terms - (csr_array((chance, (sets.number, np.arange(len(chance))))) @ terms)[sets.number]
    information = (centred.T * chance) @ centred + 1e-9 * np.eye(len(best))
    return best, np.sqrt(np.diag(np.linalg.inv(information)))
