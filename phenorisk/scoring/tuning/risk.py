"""Fitting a tuned model's probabilities, in the landmark cohort of the people that it learned from."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.calibration import Calibration, baseline_terms
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic
from phenorisk.scoring.validation.verdict import enough_for_verdict


def fit_calibration(
    landmark: Outcomes, without_fold: Floats, fold: Rows, horizon_years: int
) -> Calibration | None:
    """Binomial regression of the cumulative incidence, so that the risk of dying first is allowed for.

    The final score, which `landmark` holds, has seen these cases and would look too good. So the coefficients
    come from each person's column of `without_fold`, and only the overall level from the final score.
    """
    if not enough_for_verdict(landmark):
        return None
    score, baseline, known = landmark.seen.score, baseline_terms(landmark.seen), landmark.known
    # Matching leaves a score free to drift with what was matched on, and each fold's drifts in its own way.
    level = np.c_[np.ones(len(score)), baseline]
    aligned = without_fold + level @ np.linalg.lstsq(level, score[:, None] - without_fold)[0]
    unseen = np.c_[baseline, aligned[np.arange(len(score)), fold]]
    intercept, coefficients = fit_logistic(unseen[known], landmark.is_case[known], landmark.weight[known])
    terms = np.c_[baseline, score][known]
    factors, least, most = (
        tuple(part.tolist()) for part in (coefficients, terms.min(axis=0), terms.max(axis=0))
    )
    calibration = Calibration(horizon_years, intercept, factors, least, most)
    log_odds = calibration.log_odds(score, landmark.seen)
    shift = brentq(lambda by: landmark.weight @ (expit(log_odds + by) - landmark.is_case), -50, 50)
    return replace(calibration, intercept=intercept + float(shift))
