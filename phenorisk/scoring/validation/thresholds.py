"""What acting on the score would have meant in the landmark cohort, at the disease's true frequency."""

from collections.abc import Iterator

import numpy as np

from phenorisk.scoring.reference import Distribution
from phenorisk.scoring.validation.findings import Estimate, Metric, tally
from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.shares import share

PERCENTILES = (50, 75, 90, 95, 98, 99)


def thresholds(outcomes: Outcomes, reference: Distribution) -> Iterator[Metric]:
    """A threshold is a published percentile, so it picks out the same scores as `percentile >= p` does."""
    is_case, weight = outcomes.is_case & outcomes.known, outcomes.weight
    yield Metric("incidence", share(is_case, weight), int(np.count_nonzero(weight)))
    for percentile in PERCENTILES:
        cut = reference.highest_under(percentile)
        if not np.isfinite(cut):
            continue
        alert, subgroup = outcomes.seen.score > cut, f"percentile>={percentile}"
        alerts = (value and 1000 * value for value in vars(share(alert, outcomes.stands_for)).values())
        yield Metric("threshold_percentile", Estimate(float(percentile)), None, subgroup)
        yield Metric("threshold_score", Estimate(cut), None, subgroup)
        yield Metric(
            "ppv", share(is_case[alert], weight[alert]), int(np.count_nonzero(weight[alert])), subgroup
        )
        yield Metric("sensitivity", share(alert[is_case], weight[is_case]), outcomes.cases, subgroup)
        yield Metric("alerts_per_1000", Estimate(*alerts), len(alert), subgroup)
        yield tally("cases_alerted", np.count_nonzero(alert & is_case), subgroup)
