"""Weighted logistic regression on a few terms."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from phenorisk.scoring.arrays import Flags, Floats

# Enough of a penalty to survive a constant term or a perfect split, and too little to matter otherwise.
_INVERSE_PENALTY = 10.0


def fit_logistic(terms: Floats, outcome: Flags, weight: Floats) -> tuple[float, Floats]:
    """The intercept and the coefficients."""
    mean, spread = terms.mean(axis=0), terms.std(axis=0)
    spread[spread < 1e-9] = 1
    model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cholesky", tol=1e-7)
    model.fit((terms - mean) / spread, outcome, sample_weight=weight)
    coefficients = np.asarray(model.coef_[0] / spread)
    return float(model.intercept_[0] - coefficients @ mean), coefficients
