"""The `tuned` model: learned weights, and a calibration that is yet to be checked."""

from dataclasses import replace

import numpy as np

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.model import Model, on_grid
from phenorisk.scoring.tuning.candidates import Candidates
from phenorisk.scoring.tuning.risk import fit_calibration
from phenorisk.scoring.tuning.weights import FOLDS, fit_weights
from phenorisk.scoring.validation.samples import Sample, ScoredSample
from phenorisk.scoring.validation.study import Study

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
    held, years = scored.landmark.seen.features[:, columns], study.landmark.horizon_years
    landmark = replace(scored.landmark, seen=replace(scored.landmark.seen, score=held @ weights))
    calibration = fit_calibration(landmark, held @ fitted.without_fold, fold[landmark.person], years)
    return replace(
        standard,
        method="tuned",
        features=tuple(
            replace(chosen[i], weight=float(weights[i]))
            for i in np.argsort(-weights, kind="stable")
            if weights[i]
        ),
        calibration=calibration,
    )
