from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from phenorisk.pipeline import audit, steps
from phenorisk.quality.gate import Policy, judge
from phenorisk.quality.rules import RULES, Observation
from phenorisk.scoring.reference import Reference
from tests import published, site
from tests.population import CODE, Known
from tests.site import PEOPLE, half


@pytest.fixture
def good(cli):
    """The scores of a first, good run."""
    site.settings_file()
    site.load()
    assert cli("run").code == 0
    return published.current()


def last_checks(condition):
    rows = published.sql(
        f"SELECT name FROM phenorisk_check JOIN phenorisk_run USING (run_id) WHERE {condition} "
        "AND run_number = (SELECT max(run_number) FROM phenorisk_run)"
    )
    return {row["name"] for row in rows}


def failed():
    return last_checks("severity = 'fail' AND NOT passed")


def with_events(change):
    return [replace(person, events=[change(*event) for event in person.events]) for person in PEOPLE]


def test_an_unchanged_source_passes_every_kind_of_check(good, cli):
    checks = cli("run", "--json").json["checks"]
    assert all(check["passed"] for check in checks if RULES[check["rule"]].is_drift)
    assert {check["rule"] for check in checks} == set(RULES) - {"cohort_lost"}
    assert published.current() == good


DAMAGE = {
    "events_lost: diagnosis": lambda: site.load(condition_occurrence=half),
    "events_lost: drug": lambda: site.load(drug_exposure=lambda table: table.slice(0, 0)),
    "events_lost: visit": lambda: site.load(visit_occurrence=half),
    "people_lost": lambda: site.load(PEOPLE[:700]),
    "unknown_person: condition_occurrence": lambda: site.load(person=half),
    "mapping_lost: drug": lambda: site.load(
        with_events(lambda code, day: (CODE["161"] if code.table == "drug_exposure" else code, day))
    ),
    "undated: measurement": lambda: site.load(
        measurement=lambda table: table.set_column(1, "measurement_date", pa.nulls(len(table), pa.date32()))
    ),
    "scored_lost: 585.3": lambda: site.load(
        [replace(person, periods=[(site.AS_OF - timedelta(9), site.AS_OF)]) for person in PEOPLE[:500]]
        + PEOPLE[500:]
    ),
    "mean_shift: 585.3": lambda: site.load(
        [
            replace(
                p,
                events=[*p.events, *((CODE[code], day) for code in ("I10", "E11.9") for _, day in p.events)],
            )
            for p in PEOPLE
        ]
    ),
    "spread_shift: 585.3": lambda: site.load(
        with_events(
            lambda code, day: (CODE["I10"] if code.phecode and "585" not in code.phecode else code, day)
        )
    ),
}


@pytest.mark.parametrize("check", DAMAGE)
def test_a_damaged_load_stops_the_run_and_the_good_scores_stay(good, cli, check):
    DAMAGE[check]()
    stopped = cli("run")
    assert stopped.code == 3 and "Nothing was published" in stopped.err and "mrn-" not in stopped.err
    assert check in failed()
    assert (
        published.current() == good and len(published.sql("SELECT DISTINCT run_id FROM phenorisk_score")) == 1
    )
    assert not any(Path("work").iterdir())


def test_a_failed_run_is_no_baseline_but_an_accepted_one_is(good, cli):
    site.load(drug_exposure=half)
    assert [cli("run").code, cli("run").code] == [3, 3]
    assert "events_lost" in cli("run", "--accept-drift").out
    assert cli("run").code == 0 and published.current() != good


def test_accepting_drift_does_not_excuse_broken_keys(good, cli):
    site.load(person=half)
    assert cli("run", "--accept-drift").code == 3


@pytest.mark.parametrize(
    "change",
    [
        ["--as-of", "2019-06-01"],
        ["--as-of", "last-record"],
        ["--method", "paper"],
        ["--top-k", "2"],
        ["--lookback-years", "1"],
        ["--min-age", "80"],
    ],
    ids=" ".join,
)
def test_a_deliberate_change_is_not_drift(good, cli, change):
    for arguments in (change, []):
        checks = cli("run", *arguments, "--json").json["checks"]
        assert all(check["passed"] for check in checks if RULES[check["rule"]].is_drift)


def test_runs_that_follow_the_data_are_compared_although_the_date_moves(cli):
    site.settings_file(as_of=None)
    site.load()
    first = cli("run", "--json").json
    site.load(with_events(lambda code, day: (code, day + timedelta(20))))
    second = cli("run", "--json").json
    assert first["as_of"] < second["as_of"] and "mean_shift: 585.3" in last_checks("passed")


def test_a_small_site_only_warns_unless_it_sets_the_threshold(cli):
    site.settings_file()
    site.load(PEOPLE[:100])
    assert cli("run").code == 0
    site.load(PEOPLE[:50])
    assert "people_lost" in cli("run").out
    site.settings_file(Path(), "fail_above = { people_lost = 0.3 }")
    site.load(PEOPLE[:25])
    assert cli("run").code == 3 and failed() == {"people_lost"}


def test_thresholds_come_from_the_settings(good, cli):
    site.settings_file(Path(), "fail_above = { sex_unknown = 0.01 }", "warn_above = { unmapped = inf }")
    assert cli("run").code == 3 and failed() == {"sex_unknown"}
    assert not last_checks("name LIKE 'unmapped%'")
    site.settings_file(Path(), "fail_above = { stale = 7 }")
    assert (refused := cli("run")).code == 2 and "stale_days" in refused.err


def test_observed_values_are_the_true_shares(cli):
    site.settings_file(as_of=None)
    labs = [(CODE["2160-0"], site.AS_OF - timedelta(day)) for day in range(1, 9)]
    odd = [
        (CODE["2160-0"], site.AS_OF.replace(year=1904)),
        (Known("LOINC", "1-8", "measurement"), site.AS_OF),
    ]
    person = replace(
        PEOPLE[0], birth=site.AS_OF.replace(year=1960), death=None, periods=PEOPLE[0].__class__(0).periods
    )
    site.load(
        [
            replace(person, events=[*labs, *odd, (CODE["I10"], site.AS_OF)]),
            replace(person, id=2, sex=None, events=[], visits=[]),
        ]
    )
    observed = {(c["rule"], c["subject"]): c["observed"] for c in cli("run", "--json").json["checks"]}
    assert observed["undated", "measurement"] == pytest.approx(1 / 10)
    assert observed["unmapped", "lab"] == pytest.approx(1 / 9)
    assert observed["sex_unknown", ""] == 0.5


@pytest.mark.parametrize("wrong", [np.nan, 101.0, -1.0])
def test_an_impossible_percentile_is_never_published(good, cli, monkeypatch, wrong):
    monkeypatch.setattr(Reference, "percentiles", lambda _, scores, cells: [np.full(len(scores), wrong)] * 2)
    assert cli("run", "--accept-drift").code == 3 and failed() == {"values_wrong: 585.3"}
    assert published.current() == good


@pytest.mark.parametrize("rows", [[0, 0], []], ids=["repeated", "missing"])
def test_one_wrong_row_is_found(good, cli, monkeypatch, rows):
    ranked = audit.ranked_rows

    def faulty(*arguments):
        batch = ranked(*arguments)
        return batch.take([*rows, *range(1, len(batch))])

    monkeypatch.setattr(audit, "ranked_rows", faulty)
    assert cli("run").code == 3 and failed() == {"rows_wrong: 585.3"}


def test_a_shard_with_other_people_is_found(good, cli, monkeypatch):
    rank = steps.rank

    def mixed_up(job):
        ids = job.shards[0].folder / "person_id"
        ids.write_bytes(bytes(8) + ids.read_bytes()[8:])
        rank(job)

    monkeypatch.setattr(steps, "rank", mixed_up)
    assert cli("run").code == 3 and failed() == {"rows_wrong: 585.3"}


def test_a_value_that_is_not_a_number_does_not_pass():
    seen = [Observation("rows_wrong", "a", 0), Observation("rows_wrong", "b", np.nan)]
    checks = judge("scores", seen, Policy({}, {}, 0, False))
    assert [(check.passed, check.observed) for check in checks] == [(True, 0), (False, None)]


def test_the_report_names_warnings(good, cli):
    assert cli("run", "--report", "report.html").code == 0
    quality = Path("report.html").read_text().partition("Data quality")[2].partition("</table>")[0]
    assert "warning" in quality.partition("unmapped")[2].partition("</tr>")[0]
    assert "passed" in quality.partition("rows_wrong")[2].partition("</tr>")[0]


def test_the_manual_lists_every_check_with_its_thresholds():
    manual = (Path(__file__).parents[2] / "docs/quality.md").read_text()
    for name, rule in RULES.items():
        limits = " | ".join(
            f"{limit:g}".replace("inf", "never") for limit in (rule.warn_above, rule.fail_above)
        )
        assert f"| `{name}` | {rule.meaning} | {limits} |" in manual
