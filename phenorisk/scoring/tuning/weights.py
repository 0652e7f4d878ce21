"""The most probable weights, given the prior and matched sets: penalised conditional logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.tuning.prior import Prior
from phenorisk.scoring.validation.sets import Sets

FOLDS = 4
# How far a weight may stray from what is expected, in log odds. Cross-validation chooses.
_FREEDOMS = (0.05, 0.1, 0.2, 0.4)


@dataclass(frozen=True)
class Weights:
    final: Floats
    without_fold: Floats
    """Features by folds: fitted without the sets of that fold's cases."""


def fit_weights(sets: Sets, features: csr_array, prior: Prior, fold: Rows) -> Weights:
    """`fold` has an entry for each member of the sets."""
    features = features.astype(np.float64)
    fold = fold[sets.of_case()]

    def cross_validated(freedom: float) -> tuple[float, float, Floats]:
        fits = [_most_probable(sets, features, prior, freedom, fold != out) for out in range(FOLDS)]
        loss = sum(sets.loss(features @ weights, fold == out)[0] for out, weights in enumerate(fits))
        return loss, freedom, np.column_stack(fits)

    _, freedom, without_fold = min(map(cross_validated, _FREEDOMS), key=lambda tried: tried[0])
    return Weights(_most_probable(sets, features, prior, freedom, True), without_fold)


def _most_probable(
    sets: Sets, features: csr_array, prior: Prior, freedom: float, counted: Flags | bool
) -> Floats:
    own, shared = prior.own, prior.shared.shape[1]

    def weights(draw: Floats) -> Floats:
        return prior.mean + freedom * (prior.shared @ draw[:shared] + own * draw[shared:])

    def objective(draw: Floats) -> tuple[float, Floats]:
        loss, slope = sets.loss(features @ weights(draw), counted)
        by_feature = freedom * (features.T @ slope)
        return loss + float(draw @ draw) / 2, np.append(by_feature @ prior.shared, own * by_feature) + draw

    start = np.zeros(shared + len(own))
    return weights(minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x)
