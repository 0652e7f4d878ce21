"""All the figures of one scorecard, from its scored sample."""

import numpy as np

from phenorisk.scoring.scorecard import Scorecard
from phenorisk.scoring.validation.bands import odds_ratios, share_by_percentile
from phenorisk.scoring.validation.calibration_check import check_calibration
from phenorisk.scoring.validation.design import FEWEST_CASES
from phenorisk.scoring.validation.discrimination import matched_auc
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric, tally
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.matched_sets import matching_counts
from phenorisk.scoring.validation.samples import Sample, ScoredSample
from phenorisk.scoring.validation.study import Study
from phenorisk.scoring.validation.subgroups import concordances
from phenorisk.scoring.validation.survival import survival
from phenorisk.scoring.validation.thresholds import thresholds
from phenorisk.scoring.validation.verdict import VERDICT_CASES, added_value, enough_for_verdict

_UNFOLLOWED = (
    "In some groups nearly everyone left before the horizon, so the verdict says nothing of people like "
    "them. Fewer horizon_years, or an earlier landmark, may take them in."
)
_UNCALIBRATED = "No probabilities: too few cases to fit them to."


def assess(study: Study, scorecard: Scorecard, sample: Sample, scored: ScoredSample) -> Findings:
    """The verdict itself waits for the run's other phenotypes."""
    random = study.design.random(scorecard.model.phenotype.id, "intervals")
    found = Findings(metrics=matching_counts(sample.cases, sample.matched))
    found += _on_landmark(study, scorecard, scored.landmark, random)
    sets, score = sample.matched.sets, scored.matched.score
    if len(sets) < FEWEST_CASES:
        return found + Findings(notes=[f"No matched figures: under {FEWEST_CASES} cases have a control."])
    metrics = [
        *sample.matched.balance,
        *concordances(scorecard.model, study.people, sample.matched, scored.matched, random),
        Metric("auc", matched_auc(sets, score), len(sets)),
        *share_by_percentile(sets, score),
        *odds_ratios(sets, score, scorecard.reference.groups[0]),
    ]
    return found + Findings(metrics=metrics) + survival(study, sample.cases, scored.cases, random)


def _on_landmark(
    study: Study, scorecard: Scorecard, cohort: Outcomes, random: np.random.Generator
) -> Findings:
    counts = [
        Metric("horizon_days", Estimate(float(study.landmark.horizon_days))),
        tally("landmark_people", round(cohort.stands_for.sum())),
        tally("landmark_cases", cohort.cases),
        tally("landmark_left", round(cohort.stands_for[cohort.left].sum())),
    ]
    found = Findings(metrics=counts, notes=[] if (cohort.known | cohort.left).all() else [_UNFOLLOWED])
    if not enough_for_verdict(cohort):
        note = (
            f"No verdict: it needs {VERDICT_CASES} cases and as many others in the landmark cohort. More "
            "horizon_years, or another landmark, may give more."
        )
        return found + Findings(notes=[note])
    reference, calibration = scorecard.reference.groups[0], scorecard.model.calibration
    found += added_value(cohort, random) + Findings(metrics=list(thresholds(cohort, reference)))
    if calibration:
        return found + check_calibration(calibration, cohort)
    return found + Findings(notes=[_UNCALIBRATED] if scorecard.model.method == "tuned" else [])
