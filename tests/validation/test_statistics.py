"""Each estimate against another implementation, and each interval against its stated rate."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from statsmodels.discrete.conditional_models import ConditionalLogit

from phenorisk.scoring.validation.bands import conditional_logit, percentile_bands
from phenorisk.scoring.validation.discrimination import auc, concordance, matched_auc, wins, with_interval
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric
from phenorisk.scoring.validation.kaplan_meier import kaplan_meier
from phenorisk.scoring.validation.matching import match
from phenorisk.scoring.validation.sets import Sets
from phenorisk.scoring.validation.shares import share
from phenorisk.scoring.validation.verdict import with_verdicts


def some_sets(random, count):
    return Sets(np.repeat(np.arange(count), random.integers(2, 6, count)))


def test_concordance_counts_pairs_within_sets_and_ties_as_a_half():
    sets, score = Sets(np.array([0, 0, 0, 0, 1, 1])), np.array([2.0, 1, 2, 3, 9, 8])
    assert concordance(*wins(sets, score), np.random.default_rng(0)).value == 2.5 / 4


def test_weighted_auc_with_ties_is_scikit_learns():
    random = np.random.default_rng(0)
    is_case, weight = random.random(500) < 0.3, random.uniform(1, 5, 500)
    score = random.integers(6, size=500) + is_case
    assert auc(score, is_case, weight)[0] == pytest.approx(
        roc_auc_score(is_case, score, sample_weight=weight)
    )


def test_conditional_logit_is_statsmodels():
    random = np.random.default_rng(0)
    sets = some_sets(random, 150)
    terms = random.normal(size=(len(sets.number), 2)) + sets.is_case[:, None] * [1, -0.5]
    theirs = ConditionalLogit(sets.is_case.astype(int), terms, groups=sets.number).fit(method="newton")
    assert np.array(conditional_logit(sets, terms)) == pytest.approx(
        np.array([theirs.params, theirs.bse]), 1e-3
    )


def _matched(estimate):
    def trial(random):
        sets = some_sets(random, 150)
        alike = random.normal(size=150)[sets.number]
        return estimate(sets, alike + random.normal(size=len(alike)) + 0.6 * sets.is_case, random)

    return trial


def _with_shared_controls(random):
    """Each control serves 0.6 cases on average, as for a common disease."""
    care, score, same = random.normal(size=750), random.normal(size=750), np.zeros(750, np.int16)
    pairs = match(
        same[:100], same[100:], lambda i, j: abs(care[i] - care[100 + j]) / 9, 4, random, reuse=True
    )
    members = np.c_[np.arange(100), 100 + pairs.control.reshape(100, 4)].ravel()
    return concordance(*wins(Sets(np.arange(500) // 5), score[members]), random)


def _weighted_auc(random):
    is_case = np.arange(500) < 80
    return with_interval(*auc(random.normal(size=500) + 0.6 * is_case, is_case, random.uniform(1, 3, 500)))


def _case_cohort_share(random):
    is_case = random.random(4000) < 0.02
    kept = is_case | (random.random(4000) < 0.1)
    return share(is_case[kept], np.where(is_case, 1.0, 10.0)[kept])


def _survival(random):
    death, leaving = random.exponential([[1000], [1500]], (2, 150)).astype(int) + 1
    curve = kaplan_meier(1, np.minimum(death, leaving), death <= leaving, np.array([600]), 400, random)
    return Estimate(curve.survival[0], curve.low[0], curve.high[0])


@pytest.mark.parametrize(
    ("trial", "truth"),
    [
        (
            _matched(lambda sets, score, random: concordance(*wins(sets, score), random)),
            norm.cdf(0.6 / 2**0.5),
        ),
        (_matched(lambda sets, score, _: matched_auc(sets, score)), norm.cdf(0.6 / 2)),
        (_with_shared_controls, 0.5),
        (_weighted_auc, norm.cdf(0.6 / 2**0.5)),
        (_case_cohort_share, 0.02),
        (_survival, np.exp(-0.6)),
    ],
    ids=["concordance", "matched auc", "shared controls", "landmark auc", "predictive value", "survival"],
)
def test_intervals_cover_at_about_their_rate(trial, truth):
    random = np.random.default_rng(1)
    covered = [found.low <= truth <= found.high for found in (trial(random) for _ in range(500))]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_small_bands_join_their_neighbours():
    percentile = np.arange(200) / 2
    band, names = percentile_bands(percentile, np.arange(200) % 2 == 0, (0, 5, 50, 80, 90, 98))
    assert names == ["percentile=0-50", "percentile=50-80", "percentile=80-100"]
    assert np.bincount(band).tolist() == [100, 60, 40]


def test_the_verdict_needs_size_and_holds_false_discoveries_down():
    def tested(gain, p):
        return Findings(metrics=[Metric("auc_gain", Estimate(gain)), Metric("auc_gain_p", Estimate(p))])

    def verdicts(**found):
        return {name: one.verdict for name, one in with_verdicts(found).items()}

    assert verdicts(a=tested(0.02, 0.04), rare=Findings()) == {"a": "validated", "rare": "too_few_cases"}
    assert verdicts(a=tested(0.02, 0.04), b=tested(0, 0.5))["a"] == "no_better"
    assert verdicts(a=tested(0.009, 1e-9)) == {"a": "no_better"}
