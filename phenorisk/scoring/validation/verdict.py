"""The verdict: does the score tell a site anything that age, sex and a count of codes do not?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import false_discovery_control, norm

from phenorisk.records.layout import Sex
from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.calibration import baseline_terms
from phenorisk.scoring.validation.discrimination import auc, with_interval
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric, Verdict, normal
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.logistic import fit_logistic
from phenorisk.scoring.validation.observations import Observations

VERDICT_CASES = 50
LEAST_GAIN = 0.01
FALSE_DISCOVERY_RATE = 0.05
_FOLDS = 5
_MOST_KNOTS, _CASES_PER_KNOT = 8, 50
_WRONG_WAY = "Among people of like age, sex and use of care, risk did not rise with the score."
_NOT_ALONE = "By itself, without age, sex and use of care, the score ranked no better than chance."


def enough_for_verdict(outcomes: Outcomes) -> bool:
    return min(outcomes.cases, int(outcomes.known.sum()) - outcomes.cases) >= VERDICT_CASES


def added_value(outcomes: Outcomes, random: np.random.Generator) -> Findings:
    known = outcomes.known
    seen, is_case, weight = outcomes.seen[known], outcomes.is_case[known], outcomes.weight[known]
    shuffled = random.permutation(len(weight))
    fold = shuffled[is_case[shuffled].argsort(kind="stable")].argsort() % _FOLDS
    baseline = _yardstick(seen, outcomes.cases)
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
    notes = [_NOT_ALONE] if (estimates["landmark_auc"].value or 0) <= 0.5 else []
    return Findings(
        metrics=[Metric(name, estimate, len(weight)) for name, estimate in estimates.items()],
        notes=notes if rises_with_risk else [_WRONG_WAY],
    )


def _yardstick(seen: Observations, cases: int) -> Floats:
    """Age, sex and use of care, as freely as the cases allow: a score could earn whatever is left out.

    Each sex has its own curve of age, and codes are counted over every span that the score looks at.
    """
    knots = np.quantile(seen.age, np.linspace(0, 1, min(_MOST_KNOTS, cases // _CASES_PER_KNOT) + 1)[:-1])
    age = (seen.age[:, None] - np.unique(knots)).clip(min=0)
    male, care = (seen.sex == Sex.MALE)[:, None], np.log1p(seen.other_counts)
    return np.column_stack([baseline_terms(seen), age[:, 1:], age * male, care, care**2])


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
