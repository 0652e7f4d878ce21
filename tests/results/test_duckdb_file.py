import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from phenorisk.errors import InputError
from phenorisk.results.publish import publish
from phenorisk.results.target import check_target, results_target
from tests.results.runs import current_runs, published, rows_of, run_of

RUNS = "SELECT DISTINCT run_id FROM results.phenorisk_current"
HOLD = f"""
import sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
print("open", flush=True)
sys.stdin.read()
print(connection.execute("{RUNS}").fetchall())
"""


@pytest.fixture
def target(tmp_path):
    return results_target(str(tmp_path / "it's risk.duckdb"))


@contextmanager
def held_open(path, read_only):
    command = [sys.executable, "-c", HOLD, path, str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        assert other.stdout.readline() == "open\n"
        yield other
        if other.returncode is None:
            other.communicate()


def test_open_readers_do_not_block_a_run(target):
    published(target, "a")
    with held_open(target.location, True) as other, duckdb.connect(target.location, read_only=True) as ours:
        published(target, "b")
        assert current_runs(target) == {"585.3": "b"}
        assert ours.execute(RUNS).fetchall() == [("a",)]
        assert other.communicate()[0] == "[('a',)]\n"


def test_an_open_writer_stops_a_run(target):
    published(target, "a")
    with held_open(target.location, False), pytest.raises(InputError, match="open for writing"):
        published(target, "b")
    assert current_runs(target) == {"585.3": "a"}


def test_only_the_owner_can_read(target, tmp_path):
    def reasons():
        assert [folder.stat().st_mode & 0o777 for folder in tmp_path.glob(".*draft")] == [0o700]
        yield from ()

    publish(target, run_of("a"), rows_of() | {"phenorisk_reason": reasons()})
    assert target.location.stat().st_mode & 0o777 == 0o600


def test_a_cdm_file_is_never_written(target, tmp_path):
    with duckdb.connect(target.location) as connection:
        connection.execute("CREATE SCHEMA cdm; CREATE TABLE cdm.PERSON (person_id bigint)")
    before = target.location.read_bytes()
    for use in (check_target, lambda target: published(target, "a")):
        with pytest.raises(InputError, match="holds OMOP tables"):
            use(target)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_another_kind_of_file_is_left_alone(target):
    target.location.write_text("notes")
    with pytest.raises(InputError, match="not a valid DuckDB"):
        published(target, "a")
    assert target.location.read_text() == "notes"


def test_a_missing_folder_is_named():
    with pytest.raises(InputError, match="folder is missing"):
        check_target(results_target("nowhere/a.duckdb"))


def test_the_view_works_in_a_file_named_like_its_schema():
    published(results_target("results.duckdb"), "a")
    with duckdb.connect("results.duckdb", read_only=True) as connection:
        assert connection.execute(RUNS.replace("results.", "results.results.")).fetchall() == [("a",)]
