"""Making up for people who leave before their outcome is known.

A case only has to stay until the diagnosis, and anyone else until the horizon. So a score that foresees
nothing but leaving would seem to foresee the disease, unless leavers are replaced by people like themselves.
"""

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.calibration import baseline_terms
from phenorisk.scoring.validation.observations import Observations

_MOST_GROUPS, _LEAVERS_PER_GROUP = 10, 25
# Where fewer than this share stay to the horizon, the few who do cannot speak for the rest.
_FEWEST_STAYING = 0.05


def weights(seen: Observations, days: Rows, left: Flags, stands_for: Floats) -> Floats:
    """By the inverse chance of staying, among people as likely to leave. Zero if nothing can be known."""
    if not left.any():
        return stands_for
    group, weight = _by_chance_of_leaving(seen, left), np.zeros(len(left))
    for number in np.unique(group):
        inside = group == number
        stayed = _stayed(days[inside], left[inside], stands_for[inside])
        if stayed[-1] >= _FEWEST_STAYING:
            weight[inside] = stands_for[inside] / stayed[days[inside]]
    return np.where(left, 0, weight)


def _by_chance_of_leaving(seen: Observations, left: Flags) -> Rows:
    """Only the order of the chances matters, so least squares will do."""
    above = seen.score[:, None] > np.quantile(seen.score, [0.25, 0.5, 0.75, 0.9])
    terms = np.c_[np.ones(len(left)), baseline_terms(seen), seen.score, above]
    chance = (terms @ np.linalg.lstsq(terms, left.astype(float))[0]).round(9)
    groups = min(_MOST_GROUPS, int(left.sum()) // _LEAVERS_PER_GROUP + 1)
    return np.asarray(np.quantile(chance, np.arange(1, groups) / groups).searchsorted(chance))


def _stayed(days: Rows, left: Flags, stands_for: Floats) -> Floats:
    """The Kaplan-Meier chance of not having left before each day. On a day with both, outcomes come first."""
    leaving = np.bincount(days, stands_for * left)
    could_leave = stands_for.sum() - np.bincount(days, stands_for).cumsum() + leaving
    return np.append(1, np.cumprod(1 - leaving / np.maximum(could_leave, 1)))
