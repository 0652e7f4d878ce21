"""What holds on both databases."""

import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest

from phenorisk.errors import InputError
from phenorisk.results import read, tables
from phenorisk.results.publish import new_run_id, publish
from phenorisk.results.target import check_target, results_target, writing
from tests.results.runs import DAY, batches, current_runs, everything, fetch, published, rows_of, run_of

ROOT = Path(__file__).parents[2]
AWKWARD = 'it\'s "x", 100%s $1 \\.\n; é'


def test_a_run_reads_back(target):
    big = 2**63 - 1
    published(target, "a", phecodes=("585.3", "008"), people=(-5, big), base=0.1 + 0.2)
    card = read.current_scorecard(target, "008")
    assert card == read.StoredScorecard(
        run_of("a"), "card 008", "Name of 008", 1, b"\x00\xff'\\", "not_validated", False
    )
    assert read.current_phenotypes(target) == {"008": "Name of 008", "585.3": "Name of 585.3"}
    assert read.person_score(target, "a", -5, "008") == read.StoredScore(
        -5, "008", DAY, "scored", False, 0.1 + 0.2, 0.0, None, None, "mrn--5"
    )
    assert read.person_reasons(target, "a", big, "008").to_pylist() == [
        {"vocabulary": "LOINC", "code": "2160-0", "name": "Creatinine", "contribution": 0.5},
        {"vocabulary": "RxNorm", "code": "4603", "name": None, "contribution": 0.25},
    ]
    assert read.current_scorecard(target, "496") is None
    assert read.person_score(target, "a", 2**70, "008") is None
    assert read.person_reasons(target, "a", -5, "008").schema.field("contribution").type == pa.float64()


def test_every_table_takes_rows(target):
    extra = {
        "phenorisk_validation": (
            tables.VALIDATION,
            ("card 585.3", "585.3", "auc", "all", 0.7, None, None, 90),
        ),
        "phenorisk_survival": (tables.SURVIVAL, ("585.3", 4, 365, 0.9, 0.8, 0.95, 40)),
        "phenorisk_check": (tables.CHECK, ("before", "", "warn", True, 0.5, 0.6)),
    }
    publish(target, run_of("a"), rows_of() | {name: batches(s, [row]) for name, (s, row) in extra.items()})
    for name, (_, row) in extra.items():
        assert fetch(target, f"SELECT * FROM results.{name}") == [("a", *row)]


def test_dictionary_text_in_uneven_batches(target, monkeypatch):
    monkeypatch.setattr("phenorisk.results.publish._CHUNK_ROWS", 7)
    rows = rows_of(people=range(30))
    scores = rows["phenorisk_score"][0]
    scores = scores.set_column(1, "phecode", scores["phecode"].dictionary_encode())
    rows["phenorisk_score"] = iter([scores[:3], scores[3:3], scores[3:25], scores[25:]])
    publish(target, run_of(new_run_id()), rows)
    found = fetch(target, "SELECT person_id, score FROM phenorisk_current ORDER BY 1")
    assert found == [(person, person) for person in range(30)]
    assert fetch(target, "SELECT people FROM phenorisk_run_scorecard") == [(30,)]


def test_names_stay_text(location):
    target = results_target(location, schema="My \"re;sults' %s.x")
    check_target(target)
    published(target, AWKWARD, phecodes=(AWKWARD,), site=AWKWARD)
    assert current_runs(target) == {AWKWARD: AWKWARD}
    assert read.person_score(target, AWKWARD, 1, AWKWARD).source_id == f"{AWKWARD}-1"


def test_each_phenotype_shows_its_latest_scores(target):
    published(target, "a", phecodes=("585.3", "496"))
    published(target, "same day")
    assert current_runs(target) == {"585.3": "same day", "496": "a"}
    published(target, "backfill", date(2020, 1, 1), phecodes=("585.3", "185"))
    assert current_runs(target) == {"585.3": "same day", "496": "a", "185": "backfill"}
    published(target, "last record", None)
    assert read.current_scorecard(target, "585.3").run == run_of("last record", None)
    published(target, "next day", date(2025, 6, 2))
    publish(
        target, run_of("nobody", date(2026, 1, 1)), {"phenorisk_scorecard": rows_of()["phenorisk_scorecard"]}
    )
    assert current_runs(target)["585.3"] == "next day"


def test_renumbered_people_keep_the_links_of_their_own_run(target):
    published(target, "a", phecodes=("496",), site="old")
    published(target, "b", phecodes=("585.3",), site="new")
    sql = "SELECT phecode, source_id FROM phenorisk_current WHERE person_id = $1 ORDER BY 1"
    assert fetch(target, sql, 2) == [("496", "old-2"), ("585.3", "new-2")]
    assert read.person_score(target, "a", 2, "496").source_id == "old-2"


def test_a_scorecard_is_stored_once_and_keeps_its_verdict(target):
    verdicts = []
    for number, verdict in enumerate(["not_validated", "validated", "not_validated", "no_better"]):
        published(target, str(number), verdict=verdict)
        verdicts += fetch(target, "SELECT verdict FROM phenorisk_scorecard")
    assert verdicts == [("not_validated",), ("validated",), ("validated",), ("no_better",)]
    assert fetch(target, "SELECT count(*) FROM phenorisk_weight") == [(1,)]


def test_publishing_again_changes_nothing(target):
    published(target, "a")
    published(target, "b", base=5.0)
    before = everything(target)
    published(target, "a")
    with pytest.raises(InputError, match="already published with other settings"):
        published(target, "a", date(2026, 1, 1))
    assert everything(target) == before


def test_a_failure_leaves_earlier_results_and_names_no_patient(target):
    published(target, "a")
    before = everything(target)
    secret = 987654321
    good = rows_of(phecodes=("585.3", "496"), people=(secret, 2), verdict="validated")
    scores = good["phenorisk_score"][0]

    def interrupted():
        yield scores
        raise KeyboardInterrupt("stopped")

    failures = {
        "stopped": {"phenorisk_score": interrupted()},
        "more than one phenorisk_score row": {"phenorisk_score": [scores, scores]},
        "more than one phenorisk_person row": {"phenorisk_person": good["phenorisk_person"] * 2},
        "no scorecard": {"phenorisk_scorecard": []},
        "have no score": {"phenorisk_score": [scores.set_column(5, "score", pa.nulls(4, pa.float64()))]},
        "need person_id": {
            "phenorisk_score": [scores.set_column(0, "person_id", pa.array([f"x{secret}"] * 4))]
        },
        "exactly one scorecard": {
            "phenorisk_scorecard": batches(tables.SCORECARD, [(i, "496", "", 1, b"", "") for i in "xy"])
        },
    }
    for message, bad in failures.items():
        with pytest.raises((InputError, KeyboardInterrupt), match=message) as failed:
            publish(target, run_of("b"), good | bad)
        assert str(secret) not in "".join(traceback.format_exception(failed.value))
    assert everything(target) == before


KILLED = """
import os, signal, sys
from phenorisk.results.publish import publish
from phenorisk.results.target import results_target
from tests.results.runs import rows_of, run_of

def reasons():
    os.kill(os.getpid(), signal.SIGKILL)
    yield

publish(results_target(sys.argv[1]), run_of("b"), rows_of(base=9.0) | {"phenorisk_reason": reasons()})
"""


def test_a_killed_run_leaves_earlier_results_and_the_next_succeeds(target, location, tmp_path):
    published(target, "a")
    before = everything(target)
    assert subprocess.run([sys.executable, "-c", KILLED, location], cwd=ROOT).returncode == -signal.SIGKILL
    assert everything(target) == before
    published(target, "b")
    assert current_runs(target) == {"585.3": "b"}
    assert not list(tmp_path.glob(".*draft"))


def test_during_a_load_readers_see_the_old_run_and_writers_wait(target):
    published(target, "a")
    loading, finish = threading.Event(), threading.Event()

    def slow_checks():
        loading.set()
        assert finish.wait(30)
        yield from ()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(publish, target, run_of("b"), rows_of() | {"phenorisk_check": slow_checks()})
        assert loading.wait(30)
        second = pool.submit(published, target, "c")
        try:
            assert fetch(target, "SELECT DISTINCT run_id FROM phenorisk_score") == [("a",)]
            assert current_runs(target) == {"585.3": "a"}
            with pytest.raises(TimeoutError):
                second.result(0.3)
        finally:
            finish.set()
        first.result(), second.result()
    assert fetch(target, "SELECT run_id FROM phenorisk_run ORDER BY run_number") == [("a",), ("b",), ("c",)]
    assert current_runs(target) == {"585.3": "c"}


def test_a_newer_schema_is_refused(target):
    published(target, "a")
    with writing(target) as session:
        session.execute("UPDATE phenorisk_schema SET version = version + 1")
    for use in (check_target, read.current_phenotypes, lambda target: published(target, "b")):
        with pytest.raises(InputError, match=r"schema version 2.*Upgrade phenorisk"):
            use(target)


def test_checking_and_reading_create_nothing(target, tmp_path):
    check_target(target)
    for _ in range(2):
        with pytest.raises(InputError, match="no results at"):
            read.current_phenotypes(target)
    assert not list(tmp_path.iterdir())


def test_queries_cannot_write_and_errors_quote_no_rows(target):
    published(target, "a")
    with pytest.raises(InputError, match="read-only"):
        read.query(target, "DELETE FROM phenorisk_score")
    with pytest.raises(InputError, match="nonesuch"):
        read.query(target, "SELECT nonesuch FROM phenorisk_score")
    with pytest.raises(InputError, match="value") as failed:
        read.query(target, "SELECT CAST(source_id AS integer) FROM phenorisk_person")
    assert "mrn" not in str(failed.value)
