import subprocess
import sys
from pathlib import Path

from tests.service.serving import TOKEN


def test_schemathesis_finds_no_server_error(client):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--phases", "coverage,fuzzing", "--seed", "0"]
    command += ["--checks", "not_a_server_error,content_type_conformance", "--max-examples", "10"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "passed" in done.stdout, done.stdout
