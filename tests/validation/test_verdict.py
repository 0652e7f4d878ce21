"""Scores that know nothing of the disease, but could pass for knowing."""

from dataclasses import replace

import numpy as np
import pytest

from phenorisk.records.layout import Sex
from phenorisk.scoring.validation.findings import Verdict
from phenorisk.scoring.validation.verdict import added_value, enough_for_verdict, with_verdicts
from tests.population import Person
from tests.validation.simulation import CKD, DAYS, END, EVERYDAY, LAB, START, day, landmark, write_site

PEOPLE = 20_000


def followed(random, score, rate, leaving_rate=1e-9, **traits):
    """Both rates are per horizon."""
    diagnosed, leaves = (random.exponential(1 / one, len(score)) for one in (rate, leaving_rate))
    is_case = diagnosed < np.minimum(leaves, 1)
    days = (1000 * np.minimum(diagnosed, leaves).clip(max=1)).astype(int)
    return landmark(score, is_case, ~is_case & (leaves < 1), days, **traits)


def judged(cohort):
    return with_verdicts({"one": added_value(cohort, np.random.default_rng(0))})["one"]


def test_noise_is_validated_no_more_often_than_the_stated_rate():
    random = np.random.default_rng(0)
    cohorts = (
        followed(random, random.normal(size=800), 0.1, 0.3, age=random.integers(90, size=800))
        for _ in range(100)
    )
    assert sum(judged(cohort).verdict is Verdict.VALIDATED for cohort in cohorts) <= 8


def test_foreseeing_who_leaves_earns_nothing():
    random = np.random.default_rng(0)
    score = random.normal(size=PEOPLE)
    cohorts = [followed(random, score, 0.1, np.where(score > 0.5, 1.5, 0.1)) for _ in range(8)]
    found = [judged(cohort) for cohort in cohorts]
    assert sum(one.verdict is Verdict.VALIDATED for one in found) <= 1
    assert np.mean([one.overall("landmark_auc").value for one in found]) == pytest.approx(0.5, abs=0.01)
    risks = [np.average(cohort.is_case, weights=cohort.weight * (score > 0.5)) for cohort in cohorts]
    assert np.mean(risks) == pytest.approx(1 - np.exp(-0.1), abs=0.006)


def test_cases_among_people_who_nearly_all_leave_give_no_verdict():
    random = np.random.default_rng(0)
    cohort = followed(random, random.normal(size=PEOPLE), 0.1, 5)
    assert cohort.is_case.sum() > 300
    assert not enough_for_verdict(cohort)


def test_standing_in_for_age_and_sex_earns_nothing():
    random = np.random.default_rng(0)
    age, sex = random.integers(90, size=PEOPLE), random.choice([Sex.MALE, Sex.FEMALE], PEOPLE)
    at_risk = np.where(sex == Sex.FEMALE, np.exp(-(((age - 30) / 12) ** 2)), age / 90)
    cohort = followed(random, at_risk, 0.01 * np.exp(3 * at_risk), age=age, sex=sex)
    assert judged(cohort).verdict is Verdict.NO_BETTER


def test_a_score_that_helps_only_beside_age_says_so():
    random = np.random.default_rng(0)
    age, signal = random.integers(90, size=PEOPLE), random.normal(size=PEOPLE)
    found = judged(followed(random, signal - age / 10, 0.01 * np.exp(signal / 2 + age / 30), age=age))
    assert found.verdict is Verdict.VALIDATED
    assert "no better than chance" in found.notes[0]


def test_a_gain_from_a_score_that_points_the_wrong_way_is_explained():
    random = np.random.default_rng(0)
    score = random.normal(size=3000)
    cohort = followed(random, score, 0.1 * np.exp(score))
    found = judged(replace(cohort, seen=replace(cohort.seen, score=-score)))
    assert (found.verdict, found.overall("auc_gain").low > 0.1) == (Verdict.NO_BETTER, True)
    assert "did not rise with the score" in found.notes[0]


def test_tuned_earns_nothing_by_counting_codes_over_a_longer_history(cli, tmp_path):
    random, people = np.random.default_rng(0), []
    for id_ in range(4000):
        care = random.lognormal(0, 0.8)
        diagnosed, count = 2000 + random.exponential(365 / (0.03 * care)), random.poisson(care * DAYS / 730)
        codes, days = random.integers(120, size=count), random.uniform(0, DAYS, count)
        events = [(EVERYDAY[code], day(when)) for code, when in zip(codes, days, strict=True)]
        events += [(LAB, day(when)) for when in range(0, DAYS, 300)]
        events += [(CKD, day(diagnosed))] if diagnosed < DAYS else []
        people.append(Person(id_, periods=[(START, END)], events=events))
    (found,) = cli(*write_site(people, tmp_path), "--method", "tuned", "--json").json["phenotypes"]
    assert found["concordance"] > 0.53
    assert found["verdict"] == "no_better"
