import socket
from pathlib import Path

from phenorisk.pipeline.demo.local_airflow import HOST, LocalAirflow
from tests.airflow.driver import DAGS


def test_it_needs_the_dags_and_a_free_port(cli):
    assert "does not hold phenorisk's DAGs" in cli("airflow").err
    with socket.create_server((HOST, 0)) as taken:
        refused = cli("airflow", "--dags", DAGS, "--airflow-port", taken.getsockname()[1])
    assert refused.code == 2 and "--airflow-port" in refused.err and not any(Path().iterdir())


def test_it_sees_none_of_the_sites_own_settings(tmp_path, monkeypatch):
    for name in ("PHENORISK_RESULTS", "AIRFLOW_CONN_PHENORISK_RESULTS", "AIRFLOW__API__HOST"):
        monkeypatch.setenv(name, "the site's own")
    assert "the site's own" not in LocalAirflow(tmp_path, DAGS, 8080, {}).environment.values()
