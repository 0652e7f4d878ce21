"""Whatever goes wrong, the earlier scores stay, no patient data is left for good, and the next run works."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from phenorisk.errors import InputError
from phenorisk.pipeline import rows, workspace
from tests import site
from tests.published import current, sql
from tests.writeback.child import run_command

# The children are forked from one process that has done the slow imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["phenorisk.cli.app", "phenorisk.pipeline.run", "phenorisk.quality.expectations"]
)
CHANGED = ["run", "--top-k", "3"]
KILLED_AFTER = [
    "pipeline.steps.begin",
    "omop_adapter.extract._look_up",
    "pipeline.steps.extract_records",
    "pipeline.gates.check_source",
    "pipeline.steps.build_scorecards",
    "pipeline.steps.score_shards",
    "pipeline.steps.rank",
    "pipeline.steps.validate_scorecards",
    "pipeline.gates.check_scores",
    "results.publish.add_cohorts",
    "results.publish._store",
]


def in_child(**fault):
    child = PROCESSES.Process(target=run_command, args=(Path.cwd(), CHANGED), kwargs=fault)
    child.start()
    return child


def exit_code(child):
    child.join(120)
    return child.exitcode


def leftovers():
    return [*Path("work").iterdir(), *Path().glob(".*.draft")]


def assert_recovers(cli, results, before):
    assert current(results) == before
    assert cli(*CHANGED).code == 0 and current(results) != before
    assert not leftovers() and len(sql("SELECT 1 FROM phenorisk_run", results)) == 2


def test_a_kill_at_each_step(results, cli):
    cli("run")
    before = current(results)
    # Only the last two write to the results, so only they differ between the databases.
    for step in KILLED_AFTER if "://" in results else KILLED_AFTER[-2:]:
        assert exit_code(in_child(killed_after=step)) == -signal.SIGKILL, step
        (folder,) = Path("work").iterdir()  # The one before it has been swept away.
        assert folder.stat().st_mode & 0o077 == 0 and current(results) == before, step
    assert_recovers(cli, results, before)


@pytest.mark.parametrize("most_bytes", [2_000, 300_000], ids=["work folder", "results file"])
def test_a_full_disk(cli, capfd, most_bytes):
    site.settings_file()
    site.load()
    cli("run")
    before = current()
    assert exit_code(in_child(file_size_limit=most_bytes)) == 2 and not leftovers()
    assert_recovers(cli, "phenorisk.duckdb", before)


def test_a_connection_dropped_during_copy(postgres_url, cli, monkeypatch):
    site.settings_file(omop=site.load(to=postgres_url))
    cli("run")
    before, score_rows, dropped = current(postgres_url), rows.score_rows, []

    def interrupted(scored):
        yield from score_rows(scored)
        with psycopg.connect(postgres_url) as admin:
            dropped.extend(admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_progress_copy"))

    with monkeypatch.context() as patch:
        patch.setattr(rows, "score_rows", interrupted)
        assert cli(*CHANGED).code == 2 and dropped == [(True,)] and not leftovers()
    assert_recovers(cli, postgres_url, before)


def test_runs_at_once_do_not_interleave_or_sweep_each_other(results):
    assert [exit_code(child) for child in [in_child() for _ in range(3)]] == [0, 0, 0]
    counts = sql("SELECT count(*) AS n FROM phenorisk_score GROUP BY run_id", results)
    assert counts == [{"n": len(current(results))}] * 3 and not leftovers()


def test_a_sweep_takes_only_what_is_abandoned(tmp_path):
    in_use, leased, lapsed, just_made = (workspace.new_folder(tmp_path) for _ in range(4))
    (tmp_path / "phenorisk-demo").mkdir()
    for folder, hours in ((leased, 1), (lapsed, 0)):
        with workspace.held(folder, timedelta(hours=hours)):
            (folder / "snapshot").touch()
    with workspace.held(in_use):
        workspace.sweep(tmp_path)
    assert set(tmp_path.iterdir()) == {in_use, leased, just_made, tmp_path / "phenorisk-demo"}
    os.utime(just_made, (0, time.time() - 7200))
    workspace.sweep(tmp_path)
    assert set(tmp_path.iterdir()) == {leased, tmp_path / "phenorisk-demo"}
    with pytest.raises(InputError, match="not a work folder"):
        workspace.remove(tmp_path / "phenorisk-demo")


def test_jobs_that_start_together_keep_their_folders(tmp_path):
    def job(_):
        with workspace.temporary(tmp_path) as folder:
            (folder / "snapshot").touch()
            workspace.sweep(tmp_path)
            return (folder / "snapshot").exists()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(job, range(200)))
    assert not any(tmp_path.iterdir())
