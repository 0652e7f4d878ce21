"""Whole runs on sites whose truth is known."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from tests.population import Person
from tests.published import sql
from tests.validation.simulation import CKD, END, EVERYDAY, MARKER, START, figures, site, write_site


def covers(row, truth):
    return row["ci_low"] <= truth <= row["ci_high"]


def test_use_of_care_alone_gives_a_half_and_is_not_validated(cli, tmp_path):
    assert cli(*write_site(site(seed=2, people=6000), tmp_path)).code == 0
    found = figures()
    assert found["cases", "all"]["n"] > 700
    assert covers(found["concordance", "all"], 0.5)
    assert found["concordance_code_count", "all"]["value"] == pytest.approx(0.5, abs=0.02)
    # The confounding is there, and would pass for signal without matching and the baseline model.
    assert found["landmark_auc", "all"]["ci_low"] > 0.52
    assert found["balance_before", "log count"]["value"] > 0.3
    assert abs(found["balance_after", "log count"]["value"]) < 0.01
    assert sql("SELECT DISTINCT verdict FROM phenorisk_current") == [{"verdict": "no_better"}]


def test_a_planted_effect_is_recovered(cli, planted):
    summary = cli(*planted, "--phenotype", "copd", "--json").json
    assert [p["verdict"] for p in summary["phenotypes"]] == ["validated", "too_few_cases"]
    found = figures()
    assert found["concordance", "all"]["ci_low"] > 0.6
    assert found["concordance_domain_alone", "domain=diagnosis"]["ci_low"] > 0.6
    assert found["concordance_domain_alone", "domain=drug"]["value"] == pytest.approx(0.5, abs=0.05)
    assert found["hazard_ratio", "term=score"]["ci_low"] > 1.1
    assert found["logrank_p", "all"]["value"] < 0.001
    by_sex = [found["concordance", f"sex={sex}"]["n"] for sex in ("male", "female")]
    assert sum(by_sex) == found["cases", "all"]["n"]
    after_two_years = sql("SELECT survival FROM phenorisk_survival WHERE day = 730 ORDER BY quartile")
    assert after_two_years[0]["survival"] > after_two_years[3]["survival"] + 0.08

    # With the marker as the only feature, the odds ratio is the planted one.
    assert cli(*planted, "--top-k", 1).code == 0
    ratios = [row for (metric, _), row in figures().items() if metric == "odds_ratio"]
    assert len(ratios) == 2
    assert covers(ratios[1], 4)
    assert ratios[1]["ci_high"] < 5.5


def test_a_score_that_points_the_wrong_way_is_not_validated(cli, tmp_path):
    assert cli(*write_site(site(seed=3, people=4000, odds=0.1), tmp_path)).code == 0
    assert figures()["auc_gain", "all"]["ci_low"] > 0.01
    assert sql("SELECT verdict FROM phenorisk_scorecard") == [{"verdict": "no_better"}]


@pytest.mark.parametrize("method", ["standard", "paper", "tuned"])
@pytest.mark.parametrize("days_earlier", [0, 1])
def test_nothing_from_the_index_date_on_reaches_a_score(cli, tmp_path, method, days_earlier):
    """Records are alike, but cases get the marker on their index date, or else the day before it."""
    people = []
    for id_ in range(400):
        events = [(EVERYDAY[0], START + timedelta(days)) for days in range(0, 5800, 300)]
        if id_ % 4 == 0:
            diagnosed = START + timedelta(1000 + 10 * id_)
            index = diagnosed.replace(month=1, day=1) if method == "paper" else diagnosed - timedelta(180)
            events += [(MARKER, index - timedelta(days_earlier)), (MARKER, diagnosed), (CKD, diagnosed)]
        else:  # Controls match on the count, whichever way it is taken, and never have the marker.
            others = EVERYDAY[100 : 100 + days_earlier]
            events += [(known, START + timedelta(days)) for known in others for days in range(0, 5800, 300)]
            events += [(replace(MARKER, code="K21.9"), END - timedelta(days)) for days in (1, 2, 3)]
        people.append(Person(id_, periods=[(START, END)], events=events))
    assert cli(*write_site(people, tmp_path), "--method", method).code == 0
    found = figures()["concordance", "all"]
    assert found["n"] >= 20
    assert found["value"] > 0.95 if days_earlier else found["value"] == 0.5


def test_figures_do_not_depend_on_shards_or_other_phenotypes_but_on_the_seed(cli, tmp_path, monkeypatch):
    arguments = write_site(site(seed=4, people=800, odds=4), tmp_path)

    def values(*more):
        assert cli(*arguments, *more).code == 0
        return {key: (row["value"], row["ci_low"], row["n"]) for key, row in figures().items()}

    whole = values()
    assert values("--seed", 1)["concordance", "all"] != whole["concordance", "all"]
    monkeypatch.setenv("PHENORISK_SHARD_SIZE", "97")
    assert values("--phenotype", "185") == whole


def test_no_validate_says_so_everywhere(cli, tmp_path):
    done = cli(*write_site(site(seed=4, people=300, odds=4), tmp_path), "--no-validate", "--method", "tuned")
    assert "Do not act" in done.out
    assert sql("SELECT DISTINCT verdict, probability FROM phenorisk_current") == [
        {"verdict": "not_validated", "probability": None}
    ]
    assert not list(tmp_path.glob("*.html"))


def test_the_manuals_query_finds_a_threshold_that_means_what_the_view_does(cli, planted):
    assert cli(*planted).code == 0
    manual = (Path(__file__).parents[2] / "docs/validation.md").read_text()
    (row,) = sql(re.search(r"```sql\n(.*?)```", manual, re.S)[1])
    found, subgroup = figures(), f"percentile>={row['percentile']:.0f}"
    assert found["ppv", subgroup]["ci_low"] >= 0.1
    cut = found["threshold_score", subgroup]["value"]
    scored = sql("SELECT score, percentile FROM phenorisk_current WHERE status = 'scored'")
    assert {(one["score"] > cut, one["percentile"] >= row["percentile"]) for one in scored} == {
        (0, 0),
        (1, 1),
    }
    assert {metric for metric, _ in found} <= set(re.findall(r"`(\w+)`", manual))
