"""The `tuned` model: learned weights, and a calibration that is yet to be checked."""

from dataclasses import replace

import numpy as np

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.calibration import Calibration, baseline_terms
from phenorisk.scoring.model import Model, on_grid
from phenorisk.scoring.tuning.candidates import Candidates
from phenorisk.scoring.tuning.weights import FOLDS, fit_weights
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic
from phenorisk.scoring.validation.samples import Sample, ScoredSample
from phenorisk.scoring.validation.study import Study
from phenorisk.scoring.validation.verdict import enough_for_verdict

# More than validation takes, since each further control makes a rare code's weight a little surer.
CONTROLS_PER_CASE = 10
# With MOST_FEATURES, this keeps every score under 2^15, as the reference needs.
_HEAVIEST = 6.0


def tuned_model(
    study: Study,
    standard: Model,
    candidates: Candidates,
    target: Floats,
    sample: Sample,
    scored: ScoredSample,
) -> Model | None:
    """`scored` holds the candidates' features. None if the sample has no feature to learn from."""
    person, features = sample.matched.members.person, scored.matched.features
    columns = candidates.usable(standard.phenotype, features)
    if not len(columns):
        return None
    chosen = [candidates.model.features[column] for column in columns]
    believed = candidates.prior(columns, features, target)
    fold = (
        study.design.random("folds").integers(FOLDS, size=len(study.people), dtype=np.int8).astype(np.int64)
    )
    fitted = fit_weights(sample.matched.sets, features[:, columns], believed, fold[person])
    weights = on_grid(fitted.final.clip(-_HEAVIEST, _HEAVIEST))
    # Each person is scored by weights that never saw them as a case: their own would look too good.
    landmark = scored.landmark
    by_fold = landmark.seen.features[:, columns] @ fitted.without_fold
    unseen = by_fold[np.arange(len(by_fold)), fold[landmark.person]]
    return replace(
        standard,
        method="tuned",
        features=tuple(
            replace(chosen[i], weight=float(weights[i]))
            for i in np.argsort(-weights, kind="stable")
            if weights[i]
        ),
        calibration=_calibration(landmark, unseen, study.landmark.horizon_years),
    )


def _calibration(landmark: Outcomes, score: Floats, horizon_years: int) -> Calibration | None:
    """Binomial regression of the cumulative incidence, so that the risk of dying first is allowed for."""
    if not enough_for_verdict(landmark):
        return None
    known = landmark.weight > 0
    terms = np.column_stack([baseline_terms(landmark.seen), score])[known]
    intercept, coefficients = fit_logistic(terms, landmark.is_case[known], landmark.weight[known])
    parts = (coefficients, terms.min(axis=0), terms.max(axis=0))
    factors, least, most = (tuple(part.tolist()) for part in parts)
    return Calibration(horizon_years, intercept, factors, least, most)
