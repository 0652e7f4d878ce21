"""Kaplan-Meier, log-rank and Cox against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test, proportional_hazard_test

from phenorisk.scoring.validation.cox import cox
from phenorisk.scoring.validation.kaplan_meier import kaplan_meier
from phenorisk.scoring.validation.survival import log_rank, quartiles

pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas version 4")


def synthetic():
    """With many ties, and deaths on day 0."""
    random = np.random.default_rng(0)
    age, male, bmi = random.normal(60, 10, 600), random.integers(2, size=600), random.normal(30, 5, 600)
    death, leaving = random.exponential([100 * np.exp((60 - age) / 20), np.full(600, 150)]).astype(int) * 20
    columns = {"age": age, "male": male, "bmi": bmi, "futime": np.minimum(death, leaving)}
    return pd.DataFrame(columns | {"status": death <= leaving})


@pytest.fixture(params=["synthetic", pytest.param("nafld", marks=pytest.mark.real_data)])
def frame(request):
    if request.param == "synthetic":
        return synthetic()
    file = request.getfixturevalue("real_data") / "omop/nafld/nafld1.csv.gz"
    return pd.read_csv(file)[["age", "male", "bmi", "futime", "status"]].dropna().reset_index(drop=True)


def follow_up(frame):
    return frame.futime.to_numpy(), frame.status.to_numpy(bool)


def test_kaplan_meier(frame):
    days = np.arange(0, 3000, 100)
    ours = kaplan_meier(1, *follow_up(frame), days, 2000, np.random.default_rng(0))
    theirs = KaplanMeierFitter().fit(frame.futime, frame.status)
    assert ours.survival == pytest.approx(theirs.predict(days).to_numpy(), abs=1e-12)
    assert ours.at_risk.tolist() == theirs.event_table.at_risk.reindex(days, method="bfill").tolist()
    greenwood = theirs.confidence_interval_.reindex(days, method="ffill").to_numpy()
    assert (ours.high - ours.low)[5:] == pytest.approx(np.ptp(greenwood, axis=1)[5:], rel=0.12)


def test_log_rank(frame):
    group = quartiles(frame.bmi.to_numpy())
    theirs = multivariate_logrank_test(frame.futime, group, frame.status)
    ours = [metric.estimate.value for metric in log_rank(*follow_up(frame), group)]
    assert ours == pytest.approx([theirs.test_statistic, theirs.p_value], rel=1e-6)


def test_cox(frame):
    ours = cox(*follow_up(frame), frame[["age", "bmi", "male"]].to_numpy(float))
    theirs = CoxPHFitter().fit(
        frame, "futime", "status", fit_options={"precision": 1e-12, "r_precision": 1e-14}
    )
    assert ours.log_hazard_ratio == pytest.approx(theirs.params_.sort_index().to_numpy(), abs=1e-6)
    assert ours.error == pytest.approx(theirs.standard_errors_.sort_index().to_numpy(), rel=1e-4)
    # lifelines ranks tied times in the order of the rows, and we give them their mean rank.
    drift = proportional_hazard_test(theirs, frame, time_transform="rank").summary.sort_index()
    assert ours.proportional_p == pytest.approx(drift.p.to_numpy(), abs=0.05)


def test_crossing_hazards_fail_the_check():
    random = np.random.default_rng(0)
    group = np.arange(600) % 2
    time = (1000 * random.weibull(1 + 2 * group)).astype(int)
    assert cox(time, np.ones(600, bool), group[:, None] * 1.0).proportional_p[0] < 0.001


def test_a_term_that_separates_the_dead_has_no_estimate():
    assert cox(np.arange(40), np.arange(40) < 20, (np.arange(40) < 20)[:, None] * 1.0) is None
