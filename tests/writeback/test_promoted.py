from datetime import date
from pathlib import Path

import pytest

from tests import population, published, site
from tests.population import CODE, Known, Person
from tests.site import PEOPLE
from tests.validation import simulation

DAY = date(2023, 6, 1)
APPLY = ["run", "--scorecard", "promoted"]


def having(id_, *codes):
    return Person(
        id_,
        events=[(CODE.get(code) or Known("ICD10CM", code, "condition_occurrence"), DAY) for code in codes],
    )


def test_a_promoted_scorecard_gives_the_same_scores_and_understands_new_codes(results, cli):
    # E11 is a feature. E11.8 has a vector of its own, so it never counts as E11.
    vectors = site.VECTORS | {("ICD10CM", "E11"): [1, 0.3], ("ICD10CM", "E11.8"): [-1, 0]}
    population.write_knowledge(Path(), vectors)
    site.load([*PEOPLE, having(1, "E11")])
    built, before = cli("run", "--promote", "--json").json, published.current(results)
    newcomers = [having(2, "N18.32"), having(3, "E11.6"), having(4, "E11.8"), having(5, "N17.0")]
    site.load([*PEOPLE, having(1, "E11"), *newcomers])
    population.write_knowledge(Path(), population.random_vectors(1))  # The embeddings have been replaced.
    applied, after = cli(*APPLY, "--json").json, published.current(results)
    assert built["promoted"] == ["585.3"]
    assert applied["phenotypes"][0]["scorecard_id"] == built["phenotypes"][0]["scorecard_id"]
    assert {key: after[key] for key in before} == before
    assert after["585.3", 2]["status"] == "diagnosed" and after["585.3", 5]["related_diagnosis"]
    assert (
        after["585.3", 3] == after["585.3", 1]
        and after["585.3", 3]["score"] > 0 == after["585.3", 4]["score"]
    )
    explained = cli("explain", "3", "--json").json
    assert explained["complete"] and explained["reasons"][0]["recorded_as"] == ["ICD10CM:E11.6"]
    assert cli("explain", "2", "--json").json["own_codes"] == ["ICD10CM:N18.32"]


def test_what_is_not_promoted_is_built_and_a_rollback_restores_the_promotion_before(cli):
    site.settings_file()
    site.load()

    def features(*arguments):
        return {p["phecode"]: p["features"] for p in cli(*arguments, "--json").json["phenotypes"]}

    cli("run", "--promote", "--no-scores", "--top-k", "2")
    assert not published.current() and not published.sql("SELECT 1 FROM phenorisk_person")
    later = cli("run", "--promote", "--no-scores", "--top-k", "3", "--json").json["run_id"]
    assert features(*APPLY, "--phenotype", "ckd", "--phenotype", "496", "--top-k", "5") == {
        "585.3": 3,
        "496": 5,
    }
    cli("runs", "rollback", later)
    assert features(*APPLY) == {"585.3": 2}


@pytest.mark.parametrize("change", ["method", "lookback_years", "definition"])
def test_a_promoted_scorecard_that_does_not_fit_the_settings_is_refused(cli, change):
    site.settings_file()
    site.load(PEOPLE[:60])
    cli("run", "--promote")
    lines = {
        "method": "method = 'paper'",
        "lookback_years": "lookback_years = 2",
        "definition": "[phenotypes.ckd.include]\nICD10CM = ['I10']",
    }
    site.settings_file(Path(), lines[change])
    assert (refused := cli(*APPLY)).code == 2 and change in refused.err


def test_the_verdict_its_evidence_and_its_report_outlast_later_runs(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PHENORISK_BOOTSTRAPS", "100")
    monkeypatch.setenv("PHENORISK_KEEP_RUNS", "1")
    arguments = simulation.write_site(simulation.site(seed=1, people=3000, odds=6), tmp_path)
    assert (
        cli(*arguments, "--promote", "--no-scores", "--json").json["phenotypes"][0]["verdict"] == "validated"
    )
    report = Path("phenorisk-report.html").read_bytes()
    unjudged = cli(*arguments, "--promote", "--no-scores", "--no-validate", "--top-k", "1", "--json")
    assert unjudged.json["promoted"] == [] and "not promoted" in unjudged.err
    for _ in range(2):
        assert (
            cli(*arguments, "--scorecard", "promoted", "--json").json["phenotypes"][0]["verdict"]
            == "validated"
        )
    assert published.sql("SELECT DISTINCT verdict FROM phenorisk_current") == [{"verdict": "validated"}]
    assert published.sql(
        "SELECT 1 FROM phenorisk_validation JOIN phenorisk_current USING (scorecard_id) LIMIT 1"
    )
    assert (
        Path("phenorisk-report.html").read_bytes() == report and len(cli("runs", "list", "--json").json) == 2
    )
