import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests import published, site
from tests.airflow import driver
from tests.fhir import twin
from tests.site import PEOPLE
from tests.validation import simulation

REFRESH, VALIDATE, SCORE = "phenorisk_refresh_embeddings", "phenorisk_validate", "phenorisk_score"


class Airflow:
    def __init__(self, home, process):
        self.home, self.process, self.connections = home, process, {}

    def run(self, dag_id, run_type="manual", day=None, **conf):
        environment = {"AIRFLOW__PHENORISK__CONFIG": str(Path("phenorisk.toml").resolve())}
        environment |= {f"AIRFLOW_CONN_{name.upper()}": value for name, value in self.connections.items()}
        when = day and datetime.fromisoformat(day).replace(tzinfo=UTC)
        done = self.process.submit(driver.run_dag, dag_id, environment, run_type, when, conf).result()
        assert done.run_type == run_type and not list(Path("work").glob("phenorisk-work-*"))
        return done

    def succeeds(self, *arguments, **conf):
        done = self.run(*arguments, **conf)
        assert done.state == "success", self.output()[-6000:]
        return done

    def output(self):
        return "".join(file.read_text() for file in self.home.rglob("*.log"))


@pytest.fixture(scope="module")
def airflow_process(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow-home")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), driver.set_up, (home,)) as process:
        yield home, process


@pytest.fixture
def airflow(airflow_process):
    return Airflow(*airflow_process)


PARSE = """
import json, runpy, sys
from airflow.sdk import DAG
found, leave = {}, DAG.__exit__
DAG.__exit__ = lambda dag, *error: (found.update({dag.dag_id: dag}), leave(dag, *error))[1]
for file in sys.argv[1:]:
    runpy.run_path(file)
heavy = sorted({"torch", "pandas", "great_expectations", "phenorisk.pipeline"}.intersection(sys.modules))
print(json.dumps([heavy, found["phenorisk_refresh_embeddings"].get_task("train").queue, sorted(found)]))
"""


def test_dag_files_import_nothing_heavy_and_training_takes_the_gpu_queue(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__PHENORISK__GPU_QUEUE", "gpu")
    done = subprocess.run(
        [sys.executable, "-c", PARSE, *driver.DAGS.glob("*.py")], capture_output=True, text=True
    )
    assert json.loads(done.stdout.splitlines()[-1]) == [[], "gpu", [REFRESH, SCORE, VALIDATE]], done.stderr


def test_scoring_gives_the_scores_of_the_command_however_it_is_started(airflow, postgres_url, cli):
    site.settings_file(omop=None, as_of=None, shard_size=500)
    site.load(to=postgres_url)
    airflow.connections["phenorisk_omop"] = postgres_url.replace("postgresql", "postgres")
    runs = [
        (("scheduled", "2024-01-10"), {}, ["--as-of", "2024-01-10"]),
        (("manual",), {"as_of": "2024-02-29", "min_age": 60}, ["--as-of", "2024-02-29", "--min-age", "60"]),
        (("asset_triggered",), {}, []),
    ]
    for how, conf, arguments in runs:
        done = airflow.succeeds(SCORE, *how, **conf)
        assert cli("run", "--omop", postgres_url, "--results", "cli.duckdb", *arguments).code == 0
        assert published.current(postgres_url) == published.current("cli.duckdb")
    assert done.tasks["score"] == ["success"] * 2 and done.announced == ["phenorisk_scores"]
    assert done.xcom.keys() == {"start", "extract", "publish"} and done.xcom["extract"] == [[0], [1]]
    shown, password = airflow.output() + str(done.xcom), postgres_url.split(":")[2].partition("@")[0]
    assert password not in shown and "mrn-" not in shown and not any(str(p.id) in shown for p in PEOPLE[:50])

    before = published.current(postgres_url)
    site.load(to=postgres_url, condition_occurrence=site.half)
    stopped = airflow.run(SCORE)
    assert (stopped.state, stopped.tasks["check_source"], stopped.announced) == ("failed", ["failed"], [])
    assert published.current(postgres_url) == before and "events_lost: diagnosis" in airflow.output()


def test_validating_promotes_what_the_command_would_and_scoring_applies_it(airflow, cli, tmp_path):
    site.settings_file(
        no_validate=None, as_of=str(simulation.END), bootstraps=100, shard_size=3000, method="tuned"
    )
    simulation.write_site(simulation.site(seed=1, people=3000, odds=6), tmp_path)
    assert cli("run", "--json").json["phenotypes"][0]["verdict"] == "validated"
    results = "work/phenorisk.duckdb"
    done = airflow.succeeds(VALIDATE, "scheduled", "2025-01-01")
    assert done.announced == ["phenorisk_scorecards"] and not published.current(results)
    (promoted,) = published.sql("SELECT scorecard_id FROM phenorisk_run_scorecard WHERE promoted", results)
    assert promoted["scorecard_id"][:12] in Path(done.xcom["publish"]["report"]).read_text()
    figures = "SELECT metric, subgroup, round(value, 6), n FROM phenorisk_validation ORDER BY 1, 2"
    assert published.sql(figures, results) == published.sql(figures) != []
    airflow.succeeds(SCORE, "asset_triggered")
    assert published.current(results) == published.current()
    applied = published.sql("SELECT DISTINCT scorecard_id, verdict FROM phenorisk_current", results)
    assert applied == [promoted | {"verdict": "validated"}]


def test_fhir_from_a_connection(airflow, cli):
    site.settings_file(no_validate=None, bootstraps=100)
    twin.write_ndjson(twin.records(PEOPLE[:80], 0), Path("fhir"))
    airflow.connections["export"] = json.dumps(
        {"conn_type": "fs", "extra": {"path": str(Path("fhir").resolve())}}
    )
    airflow.succeeds(VALIDATE, "manual", fhir_conn_id="export", no_scores=False)
    assert cli("run", "--fhir", "fhir").code == 0
    assert published.current("work/phenorisk.duckdb") == published.current()
    assert airflow.run(SCORE, fhir_conn_id="misspelt").tasks["start"] == ["failed"]


def test_refreshed_embeddings_are_announced_once_and_then_used(airflow, cli):
    site.settings_file(embeddings=None, name_encoder="none", max_steps=2, shard_size=1000)
    site.load(PEOPLE[:80])
    assert airflow.succeeds(REFRESH, "scheduled", "2025-01-01").announced == ["phenorisk_embeddings"]
    unchanged = airflow.succeeds(REFRESH, "asset_triggered")
    assert (unchanged.tasks["replace_if_no_worse"], unchanged.announced) == (["skipped"], [])
    airflow.succeeds(VALIDATE, "asset_triggered", no_scores=False)
    assert cli("run", "--embeddings", "work/cache/current").code == 0
    assert published.current("work/phenorisk.duckdb") == published.current()
    site.settings_file()
    assert airflow.succeeds(REFRESH).tasks["train"] == ["skipped"]


def test_a_postgres_connection_keeps_its_tls_settings(airflow, postgres_url):
    site.settings_file()
    site.load(PEOPLE[:10])
    airflow.connections["phenorisk_results"] = f"{postgres_url}?sslmode=require"
    assert airflow.run(SCORE).tasks["start"] == ["failed"] and "SSL was required" in airflow.output()


def test_airflow_finds_the_provider(airflow):
    assert "phenorisk" in airflow.process.submit(driver.providers).result()


def test_params_are_typed(airflow):
    with pytest.raises(Exception, match="as_of"):
        airflow.run(SCORE, as_of="yesterday")
