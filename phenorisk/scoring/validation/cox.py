"""Cox regression, with a test of proportional hazards."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2, rankdata
from statsmodels.duration.hazard_regression import PHReg

from phenorisk.scoring.arrays import Flags, Floats, Rows


@dataclass(frozen=True)
class Cox:
    log_hazard_ratio: Floats
    error: Floats
    proportional_p: Floats
    """Small if the term's effect drifts with time (Grambsch and Therneau, on the rank of the time)."""


def cox(time: Rows, died: Flags, terms: Floats) -> Cox | None:
    """With Efron's rule for ties. None if there is no finite estimate."""
    with warnings.catch_warnings(action="ignore"):
        try:
            # The added day keeps deaths on day 0, which statsmodels would take as before entry.
            fit = PHReg(time + 1, terms - terms.mean(axis=0), died, ties="efron").fit()
        except np.linalg.LinAlgError:
            return None
        if not (np.abs(fit.params) + fit.bse < 20).all():
            return None
        scaled = died.sum() * fit.schoenfeld_residuals[died] @ fit.cov_params()
    when = rankdata(time[died]) - (died.sum() + 1) / 2
    drift = (when @ scaled) ** 2 / (died.sum() * fit.bse**2 * max(when @ when, 1e-9))
    return Cox(fit.params, fit.bse, chi2.sf(drift, 1))
