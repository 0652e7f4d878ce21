"""An Airflow of its own on loopback, to try the DAGs in.

`airflow standalone` will not do: its log servers listen on every interface, and cannot be told not to.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import httpx

from phenorisk.errors import InputError
from phenorisk.pipeline.demo import population
from phenorisk.pipeline.demo.run import NOTE, PHENOTYPES
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage

HOST = "127.0.0.1"
_SECONDS_TO_START, _SECONDS_TO_STOP = 300, 20


@dataclass
class LocalAirflow:
    home: Path
    dags: Path
    port: int
    options: Mapping[str, str]
    """Further Airflow options, as SECTION__KEY."""
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def password_file(self) -> Path:
        return self.home / "passwords.json"

    @property
    def environment(self) -> dict[str, str]:
        """Without the user's own settings: synthetic scores must never reach their real results."""
        options = {
            "CORE__DAGS_FOLDER": str(self.dags),
            "CORE__LOAD_EXAMPLES": "false",
            "CORE__PARALLELISM": "2",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "API__HOST": HOST,
            "API__PORT": str(self.port),
            "API__BASE_URL": self.url,
            **self.options,
        }
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PHENORISK_"))}
        ours = {f"AIRFLOW__{name}": value for name, value in options.items()}
        return inherited | ours | {"AIRFLOW_HOME": str(self.home)}

    def start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with self._log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def run(self, *arguments: str) -> None:
        if self.start("commands", *arguments).wait():
            raise self._stopped("commands")
        del self.processes["commands"]

    def start_services(self) -> None:
        self.run("db", "migrate")
        self.run("dags", "reserialize")
        self.start("api-server", "api-server")
        deadline = time.monotonic() + _SECONDS_TO_START
        while not self._answers():
            if self.processes["api-server"].poll() is not None or time.monotonic() > deadline:
                raise self._stopped("api-server")
            time.sleep(0.5)
        self.start("dag-processor", "dag-processor")
        self.start("scheduler", "scheduler", "--skip-serve-logs")

    def wait(self) -> None:
        with suppress(KeyboardInterrupt):
            while not (ended := [name for name, p in self.processes.items() if p.poll() is not None]):
                time.sleep(1)
            raise self._stopped(ended[0])

    def stop(self) -> None:
        """Last started first: a task that is stopped still reports to the API server."""
        for process in reversed(self.processes.values()):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/version", trust_env=False).is_success
        return False

    def _log(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def _stopped(self, name: str) -> InputError:
        return InputError(f"Airflow has stopped or did not start. {self._log(name)} says why.")


@contextmanager
def demo_airflow(given: Settings) -> Iterator[LocalAirflow]:
    home = (given.dir / "airflow").resolve()
    _check(given, home)
    config = _write_demo(given, home)
    options = {"PHENORISK__CONFIG": str(config), "CORE__DAGS_ARE_PAUSED_AT_CREATION": "false"}
    local = LocalAirflow(home, given.dags.resolve(), given.airflow_port, options)
    try:
        with stage("Starting Airflow"):
            local.start_services()
            # Its new embeddings start the validation, whose scorecards start the scoring.
            local.run("dags", "trigger", "phenorisk_refresh_embeddings")
        yield local
    finally:
        local.stop()


def _check(given: Settings, home: Path) -> None:
    if not find_spec("airflow"):
        raise InputError("Airflow is not installed. In phenorisk's folder, run: pip install '.[airflow]'")
    if not (given.dags / "phenorisk_score.py").is_file():
        raise InputError(
            f"{given.dags} does not hold phenorisk's DAGs. Give --dags the repository's dags folder."
        )
    try:
        socket.create_server((HOST, given.airflow_port)).close()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot use port {given.airflow_port} and the folder {home}: {error.strerror}. "
            "Give another --airflow-port or --dir."
        ) from None


def _write_demo(given: Settings, home: Path) -> Path:
    omop = home / "synthetic-omop.duckdb"
    with stage("Making a synthetic population"):
        population.write_population(omop, given.people, given.seed)
    settings = {
        "omop": omop,
        "work_dir": home,
        "phenotype": PHENOTYPES,
        "nodes": [population.NODES],
        "edges": [population.EDGES],
        "name_encoder": "none",
        "max_steps": given.max_steps,
        "report_note": NOTE,
    }
    lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items() if value)
    (home / "phenorisk.toml").write_text("".join(lines), "utf-8")
    return home / "phenorisk.toml"
