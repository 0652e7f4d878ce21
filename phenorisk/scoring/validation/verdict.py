"""The verdict: does the score tell a site anything that age, sex and a count of codes do not?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import false_discovery_control, norm

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.calibration import baseline_terms
from phenorisk.scoring.validation.discrimination import auc, with_interval
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric, Verdict, normal
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic

VERDICT_CASES = 50
LEAST_GAIN = 0.01
FALSE_DISCOVERY_RATE = 0.05
_FOLDS = 5


def enough_for_verdict(outcomes: Outcomes) -> bool:
    return min(outcomes.cases, int(np.count_nonzero(outcomes.weight)) - outcomes.cases) >= VERDICT_CASES


def added_value(outcomes: Outcomes, random: np.random.Generator) -> list[Metric]:
    known = outcomes.weight > 0
    seen, is_case, weight = outcomes.seen[known], outcomes.is_case[known], outcomes.weight[known]
    shuffled = random.permutation(len(weight))
    fold = shuffled[is_case[shuffled].argsort(kind="stable")].argsort() % _FOLDS
    baseline = baseline_terms(seen)
    both = np.column_stack([baseline, seen.score])
    without, added = (
        auc(_held_out(terms, is_case, weight, fold), is_case, weight) for terms in (baseline, both)
    )
    gain, error = added[0] - without[0], float(np.linalg.norm(added[1] - without[1]))
    # A score whose high values mean less risk would raise the AUC too, and would mislead whoever ranks by it.
    rises_with_risk = fit_logistic(both, is_case, weight)[1][-1] > 0
    estimates = {
        "landmark_auc": with_interval(*auc(seen.score, is_case, weight)),
        "landmark_auc_baseline": with_interval(*without),
        "landmark_auc_with_score": with_interval(*added),
        "auc_gain": normal(gain, error),
        "auc_gain_p": Estimate(float(norm.sf(gain / error)) if error and rises_with_risk else 1.0),
    }
    return [Metric(name, estimate, len(weight)) for name, estimate in estimates.items()]


def _held_out(terms: Floats, is_case: Flags, weight: Floats, fold: Rows) -> Floats:
    log_odds = np.empty(len(weight))
    for number in range(_FOLDS):
        out = fold == number
        intercept, coefficients = fit_logistic(terms[~out], is_case[~out], weight[~out])
        log_odds[out] = intercept + terms[out] @ coefficients
    return log_odds


def with_verdicts(found: Mapping[str, Findings]) -> dict[str, Findings]:
    """False discoveries are held down (Benjamini-Hochberg) across all that had enough cases to be tested."""
    tested = {id_: p for id_, one in found.items() if (p := one.overall("auc_gain_p").value) is not None}
    judged = dict(found)
    for id_, q in zip(tested, false_discovery_control(list(tested.values())), strict=True):
        better = q <= FALSE_DISCOVERY_RATE and (found[id_].overall("auc_gain").value or 0) >= LEAST_GAIN
        judged[id_] = replace(
            found[id_] + Findings(metrics=[Metric("auc_gain_q", Estimate(float(q)))]),
            verdict=Verdict.VALIDATED if better else Verdict.NO_BETTER,
        )
    return judged
