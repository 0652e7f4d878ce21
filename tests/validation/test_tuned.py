"""What learns from the site is judged on other people, and is applied and explained from its scorecard."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from phenorisk.records.snapshot import Snapshot
from phenorisk.scoring.calibration import Calibration
from phenorisk.scoring.lookback import Status, look_back
from phenorisk.scoring.model import WEIGHT_STEP
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Packed, unpack
from phenorisk.scoring.split import lots
from phenorisk.scoring.validation.calibration_check import check_calibration
from tests.population import omop_tables
from tests.published import sql
from tests.validation.simulation import CKD, END, EVERYDAY, LAB, MARKER, figures, landmark, site, write_site


def held_out(people):
    table = pa.table({"person_id": [p.id for p in people], "source_id": [f"mrn-{p.id}" for p in people]})
    return {person.id for person, lot in zip(people, lots(table, 0), strict=True) if lot < 0.4}


def current_model():
    (card,) = sql(
        "SELECT c.* FROM phenorisk_scorecard c JOIN phenorisk_run_scorecard USING (scorecard_id) "
        "WHERE is_current"
    )
    return unpack(Packed(card["scorecard_id"], card["content"]), card["format_version"]).model


def test_tuned_finds_what_the_embeddings_missed_and_needs_only_its_scorecard(
    cli, tmp_path, planted_people, monkeypatch
):
    arguments = write_site(planted_people, tmp_path, marker_cosine=-0.5)
    monkeypatch.setenv("PHENORISK_KEEP_SNAPSHOT", "snapshot")
    (summary,) = cli(*arguments, "--method", "tuned", "--write-cohorts", "--json").json["phenotypes"]
    monkeypatch.delenv("PHENORISK_KEEP_SNAPSHOT")
    assert (summary["verdict"], summary["gives_probability"]) == ("validated", True)
    assert summary["concordance"] > 0.6

    judges, found = held_out(planted_people), figures()
    assert {row["person_id"] for row in sql("SELECT person_id FROM phenorisk_match")} <= judges
    assert found["attrition", "people held out from fitting"]["n"] == len(judges)

    model, snapshot = current_model(), Snapshot(tmp_path / "snapshot")
    assert all(feature.weight % WEIGHT_STEP == 0 for feature in model.features)
    assert CKD.code not in {feature.code.code for feature in model.features}
    assert sum(f.weight for f in model.features if f.code.code == MARKER.code) == pytest.approx(
        np.log(4), abs=0.4
    )
    lookback = look_back(snapshot.shard(0), snapshot.identities, END, model.window)
    scorer = Scorer([model], snapshot.clinical_codes)
    scores = scorer.score(lookback, scorer.features(lookback))
    risk = np.where(scores.status[0] == Status.SCORED, model.probability(scores.score[0], lookback), None)
    stored = sql("SELECT score, probability FROM phenorisk_current ORDER BY person_id")
    assert [tuple(row.values()) for row in stored] == list(zip(scores.score[0], risk, strict=True))

    for order in ("DESC", "ASC"):
        (row,) = sql(
            f"SELECT * FROM phenorisk_current WHERE status = 'scored' ORDER BY score {order} LIMIT 1"
        )
        asked = ["explain", row["person_id"], "--phenotype", "ckd", "--json"]
        whole = cli(*asked, "--omop", tmp_path / "omop").json
        amounts = [reason["contribution"] for reason in whole["reasons"]]
        assert (sum(amounts), whole["probability"]) == (row["score"], row["probability"])
        assert amounts == sorted(amounts, reverse=True)
        if order == "DESC":
            assert whole["reasons"][0]["timings"] == ["in the window", "in the last year", "at any time"]
            assert [reason["contribution"] for reason in cli(*asked).json["reasons"]] == amounts[:5]


@pytest.mark.parametrize("how", [["--method", "tuned"], ["--choose-k"]])
def test_held_out_outcomes_cannot_change_the_weights(cli, tmp_path, how):
    people = site(seed=6, people=1200, odds=4)
    judges = held_out(people)

    def weights(cured):
        changed = [
            replace(p, events=[e for e in p.events if e[0] != CKD or p.id not in cured]) for p in people
        ]
        assert cli(*write_site(changed, tmp_path), *how).code == 0
        return current_model().features, figures()

    before, found = weights(set())
    after, without_cases = weights(judges)
    assert before == after
    assert found["cases", "all"]["n"] > 50
    # Those fitted to still have their diagnoses, and none of them turns up in a figure.
    assert without_cases["fitted_cases", "all"]["n"] > 100
    assert without_cases["cases", "all"]["n"] == without_cases["landmark_cases", "all"]["n"] == 0


def test_records_from_the_as_of_date_on_cannot_change_the_model(cli, tmp_path):
    people, as_of = site(seed=6, people=1200, odds=4), END - timedelta(1500)
    cut = [
        replace(
            p,
            events=[e for e in p.events if e[1] < as_of],
            death=p.death if p.death and p.death < as_of else None,
        )
        for p in people
    ]
    models = []
    for version in (people, cut):
        assert cli(*write_site(version, tmp_path), "--method", "tuned", "--as-of", as_of).code == 0
        models.append(current_model())
    assert models[0].calibration
    assert models[0] == models[1]


def test_choose_k_drops_the_noise(cli, planted):
    assert cli(*planted, "--choose-k").code == 0
    found = figures()
    tried = {
        int(k[2:]): row["value"] for (metric, k), row in found.items() if metric == "selection_concordance"
    }
    assert list(tried) == [5, 10, 21]
    assert len(current_model().features) == found["chosen_k", "all"]["value"] == max(tried, key=tried.get)


def test_tuned_learns_a_high_lab_result_but_not_an_undated_code(cli, tmp_path):
    people = site(seed=7, people=1500, odds=5)
    marked = {person.id for person in people if any(known == MARKER for known, _ in person.events)}
    for person in people:
        start, end = person.periods[0]
        person.events = [event for event in person.events if event[0] != MARKER]
        person.events += [(LAB, start + timedelta(days)) for days in range(0, (end - start).days, 700)]
        person.events += [(MARKER, None)] * any(known == CKD for known, _ in person.events)
    labs = omop_tables(people)["measurement"]
    values = [2.0 if id_ in marked else 1.0 for id_ in labs["person_id"].to_pylist()]
    for name, column in {"value_as_number": values, "range_high": [1.3] * len(labs)}.items():
        labs = labs.append_column(name, pa.array(column))
    assert cli(*write_site(people, tmp_path, tables={"measurement": labs}), "--method", "tuned").code == 0
    weights = sql("SELECT code, timing FROM phenorisk_weight ORDER BY weight DESC")
    assert weights[0] == {"code": LAB.code, "timing": "high in the window"}
    assert {row["code"] for row in weights} <= {LAB.code, *(known.code for known in EVERYDAY)}


@pytest.mark.parametrize(
    ("intercept", "slope", "passes"), [(-2, 1, True), (-1.5, 1, False), (-2.35, 1.6, False)]
)
def test_the_calibration_check(intercept, slope, passes):
    random = np.random.default_rng(0)
    score = random.normal(size=20_000)
    is_case = random.random(len(score)) < 1 / (1 + np.exp(2 - score))
    cohort = landmark(score, is_case)
    calibration = Calibration(3, intercept, (0,) * 5 + (slope,), (-99,) * 6, (99,) * 6)
    found = check_calibration(calibration, cohort)
    assert found.overall("calibration_passed").value == passes
    assert found.overall("calibration_slope").value == pytest.approx(1 / slope, abs=0.05)


def test_errors_that_cancel_overall_fail_the_calibration_check():
    random = np.random.default_rng(0)
    score, sex = random.normal(size=20_000), np.arange(20_000) % 2
    is_case = random.random(len(score)) < np.where(sex, 1.55, 0.45) / (1 + np.exp(3 - score))
    calibration = Calibration(3, -3, (0,) * 5 + (1,), (-99,) * 6, (99,) * 6)
    found = check_calibration(calibration, landmark(score, is_case, sex=sex))
    assert found.overall("observed_to_expected").value == pytest.approx(1, abs=0.1)
    assert found.overall("calibration_slope").low < 1 < found.overall("calibration_slope").high
    assert not found.overall("calibration_passed").value


@pytest.mark.parametrize("placeholder", ["redacted", "", None])
def test_a_placeholder_for_an_identifier_does_not_put_everyone_on_one_side(placeholder):
    ids = pa.array([placeholder] * 1000 + ["twice", "twice"], pa.string())
    drawn = lots(pa.table({"person_id": range(1002), "source_id": ids}), 0)
    assert np.mean(drawn < 0.4) == pytest.approx(0.4, abs=0.05)
    assert drawn[-1] == drawn[-2]


def test_tuned_does_not_depend_on_shards_or_on_the_order_of_rows(cli, tmp_path, monkeypatch):
    people = site(seed=6, people=1200, odds=4)
    assert cli(*write_site(people, tmp_path), "--method", "tuned").code == 0
    model, values = current_model(), {key: row["value"] for key, row in figures().items()}
    monkeypatch.setenv("PHENORISK_SHARD_SIZE", "170")
    backward = [replace(person, events=person.events[::-1]) for person in people[::-1]]
    assert cli(*write_site(backward, tmp_path), "--method", "tuned").code == 0
    assert current_model() == model
    assert {key: row["value"] for key, row in figures().items()} == values
