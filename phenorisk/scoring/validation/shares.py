"""A weighted share of people, with its interval."""

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats
from phenorisk.scoring.validation.findings import Estimate, ratio


def share(yes: Flags, weight: Floats) -> Estimate:
    """The interval is normal on the log odds, so a share of none or of all has no interval."""
    totals = np.array([weight[yes].sum(), weight[~yes].sum()])
    if not totals.all():
        return Estimate(float(totals[0] > 0) if totals.any() else None)
    error = np.linalg.norm(weight / np.where(yes, *totals))
    odds = ratio(np.log(totals[0] / totals[1]), float(error))
    return Estimate(*(value / (1 + value) for value in vars(odds).values()))
