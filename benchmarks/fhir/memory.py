"""Peak memory of `phenorisk inspect --fhir`, summed over its processes. It needs Linux, and the disk space.

python -m benchmarks.fhir.memory --gigabytes 1 10
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.fhir import workload


def resident(pid: int) -> int:
    """In bytes, with its children."""
    total = 0
    with suppress(OSError, IndexError):  # it ended meanwhile
        total = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident(int(child)) for child in children.read_text().split())
    return total


def measure(folder: Path, gigabytes: float) -> None:
    count = workload.write_ndjson(folder, int(gigabytes * 1e9))
    command = [str(Path(sys.executable).with_name("phenorisk")), "inspect", "--fhir", str(folder), "--json"]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.02)
        found = json.loads(process.communicate()[0])
    assert found["people"] + found["visits"] + found["events"] == count
    seconds = time.perf_counter() - start
    print(
        f"{gigabytes:g} GB: {count:,} resources, {found['people']:,} people, "
        f"{seconds:.0f} s, {peak / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[1, 10])
    for gigabytes in parser.parse_args().gigabytes:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder) / "fhir", gigabytes)


if __name__ == "__main__":
    main()
