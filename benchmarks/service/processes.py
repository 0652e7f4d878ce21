"""Servers for the benchmarks, each in a process of its own on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

TOKEN = secrets.token_urlsafe(32)
PHENORISK = str(Path(sys.executable).with_name("phenorisk"))


@dataclass(frozen=True)
class Running:
    url: str
    pid: int
    seconds_to_start: float

    def megabytes(self) -> str:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        sizes = {line.split(":")[0]: int(line.split()[1]) // 1024 for line in lines if line.endswith("kB")}
        return f"{sizes['RssAnon']} MB private, {sizes['RssFile']} MB of mapped files"


@contextmanager
def running(*command: object, **environment: str) -> Iterator[Running]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, started = f"http://127.0.0.1:{port}", time.perf_counter()
    arguments = [*map(str, command), "--port", str(port)]
    variables = os.environ | environment | {"PHENORISK_API_TOKEN": TOKEN}
    with subprocess.Popen(arguments, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _answers(f"{url}/ready"):
                time.sleep(0.1)
            yield Running(url, process.pid, time.perf_counter() - started)
        finally:
            process.terminate()


def _answers(url: str) -> bool:
    with suppress(httpx.ConnectError):
        return bool(httpx.get(url, timeout=60).status_code)
    return False
