"""Events that fall outside a person's life."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import Days

DAYS_ALLOWED_AFTER_DEATH = 60


class Verdicts(NamedTuple):
    kept: NDArray[np.bool_]
    undated: NDArray[np.bool_]
    after_death: NDArray[np.bool_]


def within_life(day: Days, birth: Days, death: Days, is_diagnosis: NDArray[np.bool_]) -> Verdicts:
    """A date before birth is no date, and only a diagnosis is of use without one."""
    undated, after_death = day < birth, day - DAYS_ALLOWED_AFTER_DEATH > death
    return Verdicts(~after_death & (~undated | is_diagnosis), undated, after_death)
