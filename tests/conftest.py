import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from phenorisk.cli.app import main

pytest_plugins = ["tests.postgres"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

TEST_DATA = os.environ.get("PHENORISK_TEST_DATA") and Path(os.environ["PHENORISK_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """No test sees the developer's settings, or writes to their folder or cache."""
    for name in [name for name in os.environ if name.startswith("PHENORISK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PHENORISK_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if not TEST_DATA:
        pytest.skip("PHENORISK_TEST_DATA is not set")
    return TEST_DATA / "data" if (TEST_DATA / "data").is_dir() else TEST_DATA


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs the `phenorisk` script in this process."""

    def invoke(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["phenorisk", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capfd.readouterr())

    return invoke


@pytest.fixture(scope="session")
def devgraph_embeddings(real_data, tmp_path_factory):
    """Embeddings for all seven vocabularies, briefly trained by the commands that a user types."""
    folder, devgraph = tmp_path_factory.mktemp("devgraph"), real_data / "knowledge/devgraph"
    files = [
        part
        for name in ("nodes", "edges", "crosswalk")
        for part in (f"--{name}", devgraph / f"{name}.tsv.gz")
    ]
    for arguments in (
        ["graph", "build", *files, "--out", "graph"],
        [
            "embeddings",
            "train",
            "--graph",
            "graph",
            "--out",
            "embeddings",
            "--name-encoder",
            "none",
            "--max-steps",
            "10",
        ],
    ):
        command = [Path(sys.executable).with_name("phenorisk"), *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return folder / "embeddings"
