"""Whether a tuned model's probabilities come true in people it was not fitted to."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from phenorisk.scoring.arrays import Flags, Floats
from phenorisk.scoring.calibration import Calibration
from phenorisk.scoring.validation.bands import percentile_bands
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric, normal
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic
from phenorisk.scoring.validation.shares import share

OBSERVED_TO_EXPECTED = (0.8, 1.25)
SLOPE = (0.8, 1.25)
# Errors in opposite directions cancel overall, so no group may be clearly off by more than this factor.
GROUP_FACTOR = 1.5
_EDGES = (0, 20, 40, 60, 80, 90, 95)
# The upper 95% limit of a count of none.
_NONE_AT_MOST = 3.69


def check_calibration(calibration: Calibration, outcomes: Outcomes) -> Findings:
    known = outcomes.known
    seen, is_case, weight = outcomes.seen[known], outcomes.is_case[known], outcomes.weight[known]
    risk = calibration.probability(seen.score, seen)
    expected = float(np.average(risk, weights=weight))
    observed = [value / expected for value in vars(share(is_case, weight)).values()]
    slope = _slope(calibration.log_odds(seen.score, seen), is_case, weight)
    band, names = percentile_bands(100 * (rankdata(risk, "min") - 1) / len(risk), is_case, _EDGES)
    age_and_sex = 5 * seen.sex + np.searchsorted(np.quantile(seen.age, [0.2, 0.4, 0.6, 0.8]), seen.age)
    groups = [kind == one for kind in (band, age_and_sex) for one in np.unique(kind)]
    off = sum(_clearly_off(risk[inside], is_case[inside], weight[inside]) for inside in groups)
    passed = (
        OBSERVED_TO_EXPECTED[0] <= observed[0] <= OBSERVED_TO_EXPECTED[1]
        and SLOPE[0] <= (slope.value or 0) <= SLOPE[1]
        and not off
    )
    metrics = [
        Metric("observed_to_expected", Estimate(*observed), len(risk)),
        Metric("calibration_slope", slope, len(risk)),
        Metric("miscalibrated_groups", Estimate(float(off))),
        Metric("calibration_passed", Estimate(float(passed))),
    ]
    for number, name in enumerate(names):
        inside = band == number
        people, predicted = int(inside.sum()), float(np.average(risk[inside], weights=weight[inside]))
        metrics += [
            Metric("risk_predicted", Estimate(predicted), people, name),
            Metric("risk_observed", share(is_case[inside], weight[inside]), people, name),
        ]
    return Findings(metrics=metrics, notes=[] if passed else ["No probabilities: they failed their check."])


def _slope(log_odds: Floats, is_case: Flags, weight: Floats) -> Estimate:
    """With the sandwich error, since the weights are not counts of people."""
    intercept, (slope,) = fit_logistic(log_odds[:, None], is_case, weight)
    chance = expit(intercept + slope * log_odds)
    information = weight * chance * (1 - chance)
    centred = log_odds - np.average(log_odds, weights=information)
    error = np.linalg.norm(weight * (is_case - chance) * centred) / max(information @ centred**2, 1e-9)
    return normal(slope, float(error))


def _clearly_off(risk: Floats, is_case: Flags, weight: Floats) -> bool:
    """Whether the whole interval of the observed risk lies beyond GROUP_FACTOR of the predicted one."""
    predicted, observed = float(np.average(risk, weights=weight)), share(is_case, weight)
    high = (observed.high or 1) if is_case.any() else _NONE_AT_MOST / len(risk)
    return (observed.low or 0) > predicted * GROUP_FACTOR or high < predicted / GROUP_FACTOR
