"""Bad input gets exit code 2 and one message with the cause, and earlier results stay as they were."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

from tests import population, published
from tests.population import AS_OF, Known, Person
from tests.postgres import free_port

PEOPLE = population.random_people(5, 80)
TABLES = population.omop_tables(PEOPLE)


@pytest.fixture
def refusal(cli, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("PHENORISK_WORK_DIR", "work")
    population.write_csv(TABLES, tmp_path / "omop")
    options = ["run", "--no-validate", *population.write_knowledge(tmp_path, population.random_vectors(5))]
    monkeypatch.setenv("PHENORISK_PHENOTYPE", "ckd, 496")
    monkeypatch.setenv("PHENORISK_OMOP", "omop")
    assert cli(*options).code == 0
    before = Path("phenorisk.duckdb").read_bytes()

    def message(*arguments):
        done = cli(*options, *arguments)
        assert (done.code, done.out) == (2, "")
        assert done.err.startswith("Error: ") and done.err.count("\n") == 1
        assert "mrn-" not in done.err and not any(str(person.id) in done.err for person in PEOPLE)
        assert Path("phenorisk.duckdb").read_bytes() == before
        assert not list(Path("work").iterdir())
        return done.err

    return message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--omop", "nowhere"], "nowhere is neither a file or folder"),
        (["--omop", "vectors.parquet"], "Give the folder that holds the tables"),
        (["--omop", "sqlite:///none.sqlite"], "does not exist"),
        (["--omop", "nosuchdialect://host/db"], "No SQLAlchemy driver"),
        (["--phenotype", "kidny failure"], "Unknown phenotype"),
        (["--phenotype", "008"], "no vector for phecode 008"),
        (["--as-of", "1900-01-01"], "Nobody to score at 1900-01-01: nobody is alive"),
        (["--as-of", "2060-01-01"], "Nobody to score at 2060-01-01"),
        (["--as-of", "01/02/2024"], "YYYY-MM-DD"),
        (["--top-k", "0"], "top_k"),
        (["--method", "best"], "method"),
        (["--embeddings", "crosswalk.tsv"], "not a readable Parquet"),
        (["--crosswalk", "none.tsv"], "Cannot read none.tsv"),
        (["--results", "scores.csv"], ".duckdb file"),
        (["--config", "none.toml"], "Cannot read none.toml"),
    ],
)
def test_bad_options(refusal, arguments, cause):
    assert cause in refusal(*arguments)


def test_an_unreachable_database_without_its_password(refusal):
    message = refusal(
        "--omop", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/omop", "--results", "phenorisk.duckdb"
    )
    assert "Cannot connect to postgresql://me:***@127.0.0.1" in message and "hunter2" not in message


def test_a_database_error_does_not_quote_a_row(refusal, postgres_url):
    population.write_postgres(TABLES, postgres_url)
    with psycopg.connect(postgres_url) as connection:
        connection.execute(
            "DROP TABLE cdm.death; CREATE VIEW cdm.death AS "
            "SELECT person_id, CAST(person_source_value AS date) AS death_date FROM cdm.person"
        )
    assert "Cannot read cdm.death" in refusal("--omop", postgres_url, "--results", "phenorisk.duckdb")


@pytest.mark.parametrize(
    ("table", "change", "cause"),
    [
        ("person", None, "The table person in omop is missing"),
        ("condition_occurrence", None, "The table condition_occurrence in omop is missing"),
        ("drug_exposure", lambda b: b.replace(b"start_date", b"day"), "drug_exposure_start_date"),
        ("person", lambda b: b[: b.rindex(b",")], "person.csv: row 81 has 5 fields and the header 6"),
        ("drug_exposure", lambda b: b"", "drug_exposure.csv has not even a header"),
        ("person", lambda b: b.partition(b"\n")[2], "person.csv has no header"),
        ("person", lambda b: b.replace(b"mrn-", b"mrn-\xe9"), "not UTF-8"),
        ("person", lambda b: b + b.splitlines()[1].replace(b"mrn", b"x"), "cannot be told apart"),
        ("death", lambda b: b + b"1.2E+18,2020-01-01\n", "person_id of omop/death.csv"),
        ("death", lambda b: b + b"1,mrn-1\n", "death_date of omop/death.csv"),
    ],
)
def test_bad_tables(refusal, table, change, cause):
    file = Path("omop", f"{table}.csv")
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    assert cause in refusal()


def test_a_table_that_is_there_twice(refusal):
    population.write_parquet({"person": TABLES["person"]}, Path("omop"))
    assert "person.csv and person.parquet" in refusal()


@pytest.mark.parametrize("name", ["death.csv.bz2", "omop_death.csv", "Death.xlsx"])
def test_a_table_that_would_go_unread(refusal, name):
    Path("omop/death.csv").rename(Path("omop", name))
    assert f"{name} looks like the table death" in refusal()


@pytest.mark.parametrize(
    "source", ["Server=db;Uid=etl;Pwd=hunter2", "postgresql://u:a@hunter2?b@127.0.0.1/db"]
)
def test_a_mistyped_connection_string_is_not_repeated(refusal, source):
    assert "hunter2" not in refusal("--omop", source)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('ICD10CM = ["R73.*"]', "not one code"),
        ('ICD10 = ["O24.1-O24.3"]', "not one code"),
        ("SNOMD = []", "SNOMED"),
    ],
)
def test_a_definition_that_could_match_nobody(refusal, line, cause):
    Path("phenorisk.toml").write_text(f"[phenotypes.ckd.include]\n{line}")
    assert cause in refusal()


def test_a_mistyped_setting(refusal):
    Path("phenorisk.toml").write_text("topk = 5")
    assert "no setting topk. Did you mean top_k?" in refusal()


def coded_in(vocabulary, code):
    known = Known(vocabulary, code, "condition_occurrence")
    people = [Person(id_, events=[(known, AS_OF.replace(day=1))]) for id_ in range(1000, 1020)]
    return population.omop_tables(people)


def test_nothing_mapped(refusal):
    population.write_csv(coded_in("Read", "G20.."), Path("omop"))
    assert "Almost nothing mapped: 0 of 20 diagnoses. Most are Read" in refusal()


def test_a_phenotype_that_the_sites_vocabulary_cannot_show_is_withheld(refusal, cli):
    population.write_csv(coded_in("SNOMED", "38341003"), Path("omop"))
    assert "Most diagnoses here are SNOMED" in refusal("--phenotype", "250.2")
    options = [
        "run",
        "--embeddings",
        "vectors.parquet",
        "--phenotype",
        "250.2",
        "--phenotype",
        "ckd",
        "--json",
    ]
    assert list(cli(*options).json["withheld"]) == ["250.2"]
    assert "250.2" not in {phecode for phecode, _ in published.current()}
    Path("phenorisk.toml").write_text('[phenotypes."250.2".include]\nSNOMED = ["44054006"]')
    assert cli(*options).json["withheld"] == {}


def test_a_partial_map_that_finds_no_case_is_not_taken_at_its_word(refusal):
    population.write_csv(coded_in("SNOMED", "38341003"), Path("omop"))
    Path("few.csv").write_text("vocabulary_1,code_1,vocabulary_2,code_2\nSNOMED,1481000119100,Phecode,250.2")
    assert "100% have no phecode" in refusal("--phenotype", "250.2", "--crosswalk", "few.csv")


def test_diagnoses_that_mostly_have_no_vocabulary(refusal):
    known = [Known("", "DX-CKD3", "condition_occurrence")] * 9 + [population.CODE["I10"]]
    tables = population.omop_tables([Person(1000 + i, events=[(k, AS_OF)]) for i, k in enumerate(known)])
    population.write_csv(tables, Path("omop"))
    assert "Most diagnoses here have no vocabulary" in refusal()


def test_a_stopped_run_removes_its_copy_of_the_records(tmp_path):
    population.write_csv(TABLES, tmp_path / "omop")
    (tmp_path / "work").mkdir()
    command = [Path(sys.executable).with_name("phenorisk"), "run", "--omop", "omop", "--phenotype", "ckd"]
    # With an empty cache it goes on to train, which leaves time to stop it.
    variables = {
        "PHENORISK_WORK_DIR": "work",
        "PHENORISK_CACHE_DIR": "empty",
        "PHENORISK_NAME_ENCODER": "none",
    }
    with subprocess.Popen(command, env=os.environ | variables) as process:
        while process.poll() is None and not list((tmp_path / "work").glob("*/*/snapshot/manifest.json")):
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list((tmp_path / "work").iterdir())
