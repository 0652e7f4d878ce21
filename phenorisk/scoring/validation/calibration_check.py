"""Whether a tuned model's probabilities come true in people it was not fitted to."""

import numpy as np
from scipy.stats import rankdata

from phenorisk.scoring.calibration import Calibration
from phenorisk.scoring.validation.bands import percentile_bands
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic
from phenorisk.scoring.validation.shares import share

OBSERVED_TO_EXPECTED = (0.8, 1.25)
SLOPE = (0.8, 1.25)
_EDGES = (0, 20, 40, 60, 80, 90, 95)


def check_calibration(calibration: Calibration, outcomes: Outcomes) -> Findings:
    known = outcomes.weight > 0
    seen, is_case, weight = outcomes.seen[known], outcomes.is_case[known], outcomes.weight[known]
    risk = calibration.probability(seen.score, seen)
    expected = float(np.average(risk, weights=weight))
    observed = [value / expected for value in vars(share(is_case, weight)).values()]
    slope = float(fit_logistic(calibration.log_odds(seen.score, seen)[:, None], is_case, weight)[1][0])
    passed = (
        OBSERVED_TO_EXPECTED[0] <= observed[0] <= OBSERVED_TO_EXPECTED[1] and SLOPE[0] <= slope <= SLOPE[1]
    )
    metrics = [
        Metric("observed_to_expected", Estimate(*observed), len(risk)),
        Metric("calibration_slope", Estimate(slope), len(risk)),
        Metric("calibration_passed", Estimate(float(passed))),
    ]
    band, names = percentile_bands(100 * (rankdata(risk, "min") - 1) / len(risk), is_case, _EDGES)
    for number, name in enumerate(names):
        inside = band == number
        people, predicted = int(inside.sum()), float(np.average(risk[inside], weights=weight[inside]))
        metrics += [
            Metric("risk_predicted", Estimate(predicted), people, name),
            Metric("risk_observed", share(is_case[inside], weight[inside]), people, name),
        ]
    return Findings(metrics=metrics, notes=[] if passed else ["No probabilities: they failed their check."])
