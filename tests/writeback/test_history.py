import tomllib
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenorisk.errors import InputError
from phenorisk.results import layout
from phenorisk.results.history import list_runs, prune, roll_back
from phenorisk.results.publish import publish
from phenorisk.results.read import promoted_scorecards
from phenorisk.results.tables import TABLES
from phenorisk.results.target import results_target
from tests import site
from tests.published import current
from tests.results.runs import DAY, current_runs, everything, fetch, published, rows_of, run_of


def stored(target):
    return [run.run_id for run in list_runs(target)]


def test_list_and_roll_back(results, cli):
    first, before = cli("run", "--json").json["run_id"], current(results)
    assert "no earlier run" in cli("runs", "rollback").err and current(results) == before
    second = cli("run", "--top-k", "3", "--json").json["run_id"]
    assert current(results) != before
    assert cli("runs", "rollback", "--json").json["now_current"] == {"585.3": first}
    assert current(results) == before
    listed = [
        (r["run_id"], r["status"], r["current"], r["scores"]) for r in cli("runs", "list", "--json").json
    ]
    assert listed == [(second, "rolled_back", 0, len(before)), (first, "published", 1, len(before))]
    assert first in cli("runs", "list").out
    assert [cli("runs", "rollback", name).code for name in (second, "x' OR '1'='1")] == [2, 2]
    assert "no scores" in cli("runs", "rollback", first).out and not current(results)


@pytest.mark.parametrize("command", [["list"], ["rollback"], ["prune", "--keep-runs", "1"], ["migrate"]])
def test_no_results_is_an_error_that_creates_nothing(cli, command):
    assert cli("runs", *command, "--results", "none.duckdb").code == 2 and not any(Path().iterdir())


def test_rolling_back_a_later_date_lets_earlier_ones_be_current_again(target):
    published(target, "old", DAY)
    published(target, "wrong", DAY + timedelta(90))
    published(target, "backfill", DAY - timedelta(9))
    published(target, "today", DAY + timedelta(1))
    assert roll_back(target).now_current == {"585.3": "today"}
    assert roll_back(target).now_current == {"585.3": "old"}


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(st.none() | st.integers(0, 3), st.sampled_from(["a", "b", "ab"])), min_size=3, max_size=5
    )
)
def test_pruning_never_changes_what_is_current(tmp_path_factory, runs):
    target, expected, latest = results_target(str(tmp_path_factory.mktemp("runs") / "r.duckdb")), {}, {}
    for number, (day, phecodes) in enumerate(runs):
        published(target, str(number), None if day is None else DAY + timedelta(day), phecodes=phecodes)
        for phecode in phecodes:
            if day is None or day >= latest.get(phecode, 0):
                expected[phecode], latest[phecode] = str(number), day or latest.get(phecode, 0)
    assert current_runs(target) == expected
    prune(target, 1)
    assert current_runs(target) == expected


def test_prune_keeps_what_is_in_use_and_leaves_no_trace_of_the_rest(target):
    publish(target, run_of("promoted"), rows_of(phecodes=["250"]), promote=True)
    published(target, "other phenotype", phecodes=["496"])
    for run_id in "abc":
        published(target, run_id, phecodes=["585.3", "250"])
    published(target, "withdrawn", phecodes=["185"])
    roll_back(target, "withdrawn")
    for run_id in "de":
        published(target, run_id, DAY - timedelta(1), phecodes=["585.3", "250"])
    assert prune(target, 2) == ["a", "b", "withdrawn"]
    assert current_runs(target) == {"496": "other phenotype", "585.3": "c", "250": "c"}
    assert promoted_scorecards(target)["250"].run.run_id == "promoted"
    for name in (name for name, table in TABLES.items() if table.per_run):
        assert {run for (run,) in fetch(target, f"SELECT run_id FROM {name}")} <= set(stored(target))
    assert not fetch(target, "SELECT 1 FROM phenorisk_weight WHERE phecode = '185'")
    published(target, "f")
    assert current_runs(target)["585.3"] == "f"


def test_nothing_is_deleted_unless_the_settings_ask(results, cli, target):
    first, second = (cli("run", "--json").json["run_id"] for _ in range(2))
    assert cli("runs", "prune").code == 2 and stored(target) == [second, first]
    site.settings_file(results=results, keep_runs=2)
    assert cli("run", "--json").json["pruned"] == [first]
    assert cli("runs", "prune", "--keep-runs", "1", "--json").json == {"deleted": [second]}


def test_init_asks_for_pruning_visibly(cli):
    cli("init")
    assert tomllib.loads(Path("phenorisk.toml").read_text()) == {"keep_runs": 30}


def test_an_open_reader_postpones_pruning_but_not_the_run(postgres_url, cli):
    site.settings_file(results=postgres_url, keep_runs=1)
    site.load()
    cli("run")
    with psycopg.connect(postgres_url) as reader:
        reader.execute("SELECT count(*) FROM results.phenorisk_current")
        assert (done := cli("run", "--json")).json["pruned"] == [] and "left open" in done.err
    assert len(cli("run", "--json").json["pruned"]) == 2


def add_note(session):
    session.execute("ALTER TABLE phenorisk_score ADD COLUMN note text")


def fill_note(session):
    session.execute("UPDATE phenorisk_score SET note = 'migrated'")


def test_migrations_run_in_order_once_and_keep_the_scores(results, target, cli, monkeypatch):
    cli("run")
    before = current(results)
    monkeypatch.setattr(layout, "MIGRATIONS", [add_note, fill_note])
    assert "runs migrate" in cli("runs", "list").err
    assert [cli("runs", "migrate").code for _ in range(2)] == [0, 0]
    assert fetch(target, "SELECT DISTINCT note FROM phenorisk_score") == [("migrated",)]
    assert fetch(target, "SELECT version FROM phenorisk_schema") == [(3,)] and current(results) == before
    monkeypatch.setattr(layout, "MIGRATIONS", [add_note])
    assert "Upgrade phenorisk" in cli("run").err


def test_a_run_migrates_by_itself(results, target, cli, monkeypatch):
    cli("run")
    monkeypatch.setattr(
        layout, "MIGRATIONS", [lambda session: session.execute("CREATE TABLE added (n integer)")]
    )
    assert cli("run").code == 0 and fetch(target, "SELECT count(*) FROM added") == [(0,)]


def test_a_migration_that_fails_changes_nothing(target, monkeypatch):
    published(target, "a")
    before = everything(target)
    with monkeypatch.context() as patch, pytest.raises(InputError):
        patch.setattr(layout, "MIGRATIONS", [add_note, add_note])
        published(target, "b")
    assert everything(target) == before
