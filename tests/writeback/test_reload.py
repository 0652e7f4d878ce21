"""A reload gives everyone another person's person_id."""

import csv
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest

from phenorisk.results import reloads
from phenorisk.results.history import list_runs
from tests import site
from tests.published import sql
from tests.results.runs import published


def by_patient(results):
    return {
        r["source_id"]: r["score"] for r in sql("SELECT source_id, score FROM phenorisk_current", results)
    }


def predates(results):
    (row,) = sql("SELECT DISTINCT predates_reload FROM phenorisk_current", results)
    return row["predates_reload"]


def assert_nobody_gets_anothers_score(cli, results, truth):
    assert by_patient(results) == truth
    assert cli("worklist", "--out", "list.csv", "--json").json["predates_reload"]
    rows = list(csv.DictReader(Path("list.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 100 and all(float(r["score"]) == truth[r["source_id"]] for r in rows)
    assert not any(row["person_id"] for row in rows)
    refused = cli("explain", rows[0]["source_id"].removeprefix("mrn-"))
    assert refused.code == 2 and "renumbered" in refused.err


def test_before_any_run_has_seen_it_and_after_a_rollback(results, cli):
    cli("run")
    truth = by_patient(results)
    assert not any(run["predates_reload"] for run in cli("runs", "verify", "--json").json)
    site.load_renumbered()
    assert_nobody_gets_anothers_score(cli, results, truth)
    assert cli("run").code == 0 and by_patient(results) == truth and not predates(results)
    assert cli("runs", "rollback", "--json").json["predates_reload"] and predates(results)
    site.settings_file(results=results, omop=None)
    assert_nobody_gets_anothers_score(cli, results, truth)


@pytest.mark.parametrize(("command", "code"), [(["runs", "verify"], 0), (["run"], 3)])
def test_sql_users_see_it_although_no_new_scores_are_published(results, cli, command, code):
    cli("run")
    site.load_renumbered(drug_exposure=site.half)
    assert cli(*command).code == code and predates(results)


@pytest.mark.parametrize(
    ("today", "renumbered"),
    [
        ({1: 1, 2: 2, 3: 3, 4: 4, 5: 5}, False),
        ({2: 2, 3: 3, 9: 9}, False),
        ({1: 1, 2: 2, 3: 3, 4: 5, 5: 4}, True),
        ({1: 1, 2: 2, 3: 3, 4: 4, 5: 9}, True),
        ({11: 1, 12: 2, 13: 3, 14: 4, 15: 5}, True),
    ],
)
def test_people_may_come_and_go_but_not_change_numbers(target, monkeypatch, today, renumbered):
    monkeypatch.setattr(reloads, "_PAGE_ROWS", 2)
    for run_id in "ab":
        published(target, run_id, people=range(1, 6))
    reloads.note_reload(
        target, pa.table({"person_id": list(today), "source_id": [f"mrn-{n}" for n in today.values()]})
    )
    assert [run.predates_reload for run in list_runs(target)] == [renumbered] * 2


MEASUREMENT_COLUMNS = """ALTER TABLE cdm.measurement
    ADD measurement_id integer UNIQUE, ADD value_as_number numeric, ADD measurement_type_concept_id integer,
    ADD unit_source_value varchar(50), ADD value_source_value varchar(50)"""
OURS = """SELECT p.person_source_value, CAST(m.value_as_number AS float) FROM cdm.measurement m
    JOIN cdm.person p USING (person_id) WHERE measurement_type_concept_id = 32882"""


@pytest.fixture
def cdm(postgres_url):
    site.settings_file(omop=postgres_url, measurement_schema="cdm")
    site.load(to=postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(MEASUREMENT_COLUMNS)
        yield connection


def percentiles(url):
    rows = sql("SELECT source_id, percentile FROM phenorisk_current WHERE status = 'scored'", url)
    return pytest.approx({row["source_id"]: row["percentile"] for row in rows})


def test_measurement_rows_are_opt_in_follow_the_current_run_and_are_not_read_back(cdm, postgres_url, cli):
    cdm.execute(
        "INSERT INTO cdm.measurement (measurement_id, measurement_source_value) VALUES (2000000005, 'theirs')"
    )
    theirs = "SELECT * FROM cdm.measurement WHERE measurement_type_concept_id IS NULL"
    before = cdm.execute(theirs).fetchall()
    plain = cli("run", "--as-of", "last-record", "--json").json
    cli("run")
    assert not cdm.execute(OURS).fetchall()
    cli("run", "--write-measurements")
    first = percentiles(postgres_url)
    cli("run", "--write-measurements", "--top-k", "2")
    rows = cdm.execute(OURS).fetchall()
    assert dict(rows) == percentiles(postgres_url) != first.expected and len(rows) == len(dict(rows))
    assert cdm.execute(
        "SELECT DISTINCT measurement_concept_id, measurement_source_concept_id, value_source_value, "
        "measurement_id > 2000000005 FROM cdm.measurement WHERE measurement_type_concept_id = 32882"
    ).fetchall() == [(0, 2_140_000_001, "not_validated", True)]
    cli("runs", "rollback")
    assert dict(cdm.execute(OURS)) == first
    again = cli("run", "--as-of", "last-record", "--json").json
    assert (
        again["phenotypes"] == plain["phenotypes"]
        and again["coverage"]["events"] == plain["coverage"]["events"]
    )
    assert not cdm.execute(OURS).fetchall() and cdm.execute(theirs).fetchall() == before


def test_a_rollback_writes_no_measurement_under_a_number_that_has_moved(cdm, postgres_url, cli):
    for _ in range(2):
        cli("run", "--write-measurements")
    site.load_renumbered(to=postgres_url)
    cdm.execute(MEASUREMENT_COLUMNS)
    assert cli("runs", "rollback").code == 0 and not cdm.execute(OURS).fetchall()
    cli("run", "--write-measurements")
    assert dict(cdm.execute(OURS)) == percentiles(postgres_url)


def test_measurement_rows_in_the_results_schema(results, cli):
    scored = cli("run", "--write-measurements", "--json").json["phenotypes"][0]["scored"]
    assert len(sql("SELECT DISTINCT measurement_id, person_id FROM measurement", results)) == scored
    site.load_renumbered()
    assert cli("runs", "verify").code == 0 and not sql("SELECT 1 FROM measurement", results)


def test_a_role_that_reads_the_cdm_and_owns_the_results_schema_is_enough(cdm, postgres_url, cli):
    role = cdm.info.dbname
    cdm.execute(f"""
        CREATE ROLE {role} LOGIN PASSWORD 'hunter2'; REVOKE TEMPORARY ON DATABASE {role} FROM PUBLIC;
        CREATE SCHEMA results AUTHORIZATION {role};
        GRANT USAGE ON SCHEMA cdm TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA cdm TO {role}""")
    site.settings_file(
        omop=f"postgresql://{role}:hunter2@{postgres_url.partition('@')[2]}", measurement_schema="cdm"
    )
    commands = [
        "run",
        "run --promote",
        "run",
        "runs verify",
        "runs rollback",
        "runs prune --keep-runs 1",
        "worklist",
    ]
    assert [cli(*command.split()).code for command in commands] == [0] * len(commands)
    assert "needs INSERT and DELETE" in cli("run", "--write-measurements").err
    assert "hunter2" not in str(sql("SELECT * FROM phenorisk_run", postgres_url))
