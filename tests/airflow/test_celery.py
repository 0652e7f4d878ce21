"""A real scheduler, Redis and two Celery workers, all on loopback. Run it with `pytest -m celery`."""

import json
import secrets
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import psycopg
import pytest

from phenorisk.pipeline.demo.local_airflow import HOST, LocalAirflow
from tests import published, site
from tests.airflow.driver import DAGS
from tests.postgres import free_port

pytestmark = pytest.mark.celery
WORKERS = ("first", "second")


@pytest.fixture
def broker(tmp_path):
    port, password = free_port(), secrets.token_hex(12)
    options = f"--bind {HOST} --port {port} --requirepass {password} --dir {tmp_path} --logfile redis.log"
    with subprocess.Popen(["redis-server", *options.split(), "--save", ""]) as server:
        yield f"redis://:{password}@{HOST}:{port}/0"
        server.terminate()


@pytest.fixture
def cluster(broker, postgres_url, tmp_path):
    """Airflow's own tables share the CDM's database, in the schema public."""
    site.settings_file(omop=None, shard_size=150)
    site.load(to=postgres_url)
    database = postgres_url.replace("postgresql", "postgresql+psycopg")
    options = {
        "CORE__EXECUTOR": "CeleryExecutor",
        "CORE__PARALLELISM": "8",
        "DATABASE__SQL_ALCHEMY_CONN": database,
        "CELERY__BROKER_URL": broker,
        "CELERY__RESULT_BACKEND": f"db+{database}",
        "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "40",
        "SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "SECRETS__BACKEND_KWARGS": json.dumps({"connections_file_path": str(tmp_path / "connections.env")}),
        "PHENORISK__CONFIG": str(tmp_path / "phenorisk.toml"),
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    }
    hours_away = f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"
    options |= {f"PHENORISK__{name}_CRON": hours_away for name in ("REFRESH", "VALIDATE", "SCORE")}
    Path("connections.env").write_text(f"phenorisk_omop={postgres_url}")
    Path("home").mkdir()
    local = LocalAirflow(tmp_path / "home", DAGS, free_port(), options)
    try:
        local.start_services()
        for name in WORKERS:
            worker = (
                f"celery worker --skip-serve-logs --concurrency 1 --celery-hostname {name} --pid {name}.pid"
            )
            local.start(name, *worker.split())
        yield local
    finally:
        local.stop()


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def eventually(database, sql):
    deadline = time.monotonic() + 480
    while not (row := database.execute(sql).fetchone()):
        assert time.monotonic() < deadline, database.execute(
            "SELECT task_id, state FROM task_instance"
        ).fetchall()
        time.sleep(0.05)
    return row


def test_a_worker_killed_mid_run_changes_no_score(cluster, postgres_url, cli):
    cluster.run("dags", "trigger", "phenorisk_validate")
    with psycopg.connect(postgres_url, autocommit=True) as database:
        scoring = "dag_id = 'phenorisk_score'"
        (pid,) = eventually(
            database,
            f"SELECT pid FROM task_instance WHERE {scoring} AND task_id = 'score' AND state = 'running'",
        )
        families = {name: family(process) for name, process in cluster.processes.items()}
        (victim,) = (families[name] for name in WORKERS if pid in [process.pid for process in families[name]])
        for process in victim:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        ended = eventually(
            database, f"SELECT run_type, state FROM dag_run WHERE {scoring} AND end_date IS NOT NULL"
        )
        tries = database.execute(
            f"SELECT max(try_number) FROM task_instance WHERE {scoring} AND task_id = 'score'"
        )
        assert ended == ("asset_triggered", "success") and tries.fetchone() == (2,)
    assert all(
        "celery" in (cluster.home / f"{name}.log").read_text().partition("received")[2] for name in WORKERS
    )
    ours = {process.pid for processes in families.values() for process in processes}
    assert {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in ours} == {HOST}
    assert not list(Path("work").glob("phenorisk-work-*"))
    assert cli("run", "--omop", postgres_url, "--results", "cli.duckdb").code == 0
    assert published.current(postgres_url) == published.current("cli.duckdb")
    assert len(published.sql("SELECT DISTINCT run_id FROM phenorisk_score", postgres_url)) == 1
