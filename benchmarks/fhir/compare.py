"""From FHIR files to a finished snapshot, beside DuckDB and fhir.resources.

python -m benchmarks.fhir.compare --gigabytes 1
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fhir import peers, workload
from phenorisk.fhir_adapter.bundle import read_bundle
from phenorisk.fhir_adapter.extract import extract
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.pipeline.settings import Settings
from phenorisk.records.snapshot import Snapshot

SAMPLE = 5000


def with_phenorisk(folder: Path, out: Path) -> Snapshot:
    """Starting and stopping the workers is timed too."""
    return extract(folder, FhirOptions(), out / "snapshot", Settings.model_fields["shard_size"].default)


def _resources(result: Snapshot | int) -> int:
    """Each resource of the workload is one person, event or visit."""
    if isinstance(result, int):
        return result
    return result.manifest.people + sum(use.events for use in result.codes)


def _clocks() -> np.ndarray:
    """Seconds on the wall, and of processor time with that of finished workers."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def race(readers: dict[str, tuple[Callable[[Path], Snapshot | int], int]], repeats: int) -> list[float]:
    """Median resources a second. The readers take turns, so that a busy spell slows them alike."""
    seconds: dict[str, list[np.ndarray]] = {name: [] for name in readers}
    for _ in range(repeats):
        for name, (read, expected) in readers.items():
            with tempfile.TemporaryDirectory() as out:
                start = _clocks()
                result = read(Path(out))
                seconds[name].append((_clocks() - start) / expected)
                assert _resources(result) == expected, name
    medians = {name: np.median(found, axis=0) for name, found in seconds.items()}
    for name, (wall, cpu) in medians.items():
        print(
            f"{name:32} {1 / wall:9,.0f} resources/s {cpu * 1e6:6.1f} us of CPU each {cpu / wall:4.1f} cores"
        )
    return [1 / wall for wall, _ in medians.values()]


def ndjson(folder: Path, size: int, repeats: int) -> None:
    count = workload.write_ndjson(folder, size)
    lines = peers.sample(folder, max(count // SAMPLE, 1))
    peers.with_fhir_resources(lines[::50])  # builds its models
    print(f"NDJSON: {count:,} resources of {size / count:,.0f} bytes")
    ours, in_memory, to_parquet, models = race(
        {
            "phenorisk, to a snapshot": (partial(with_phenorisk, folder), count),
            "DuckDB, to tables in memory": (lambda _: peers.with_duckdb(folder, None), count),
            "DuckDB, to Parquet": (partial(peers.with_duckdb, folder), count),
            "fhir.resources, on one core": (lambda _: peers.with_fhir_resources(lines), len(lines)),
        },
        repeats,
    )
    print(f"{ours / models:.1f}x fhir.resources; {max(in_memory, to_parquet) / ours:.2f}x the time of DuckDB")


def bundles(folder: Path, size: int, repeats: int) -> None:
    count = workload.write_bundles(folder, size)
    texts = [file.read_bytes() for file in sorted(folder.iterdir())[:60]]
    each = len(next(workload.patients()))
    print(f"Bundles: {count // each:,} of {each} resources")

    def one_at_a_time(_: Path) -> int:
        return sum(1 + sum(use.events for use in read_bundle(text, FhirOptions()).codes) for text in texts)

    _, live, models = race(
        {
            "phenorisk, to a snapshot": (partial(with_phenorisk, folder), count),
            "phenorisk, one Bundle at a time": (one_at_a_time, each * len(texts)),
            "fhir.resources, on one core": (
                lambda _: each * peers.with_fhir_resources(texts),
                each * len(texts),
            ),
        },
        repeats,
    )
    print(f"One Bundle: {each / live * 1000:.1f} ms, and {each / models * 1000:.0f} ms in fhir.resources")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-bundles", action="store_true")
    arguments = parser.parse_args()
    for measure in [ndjson] if arguments.no_bundles else [ndjson, bundles]:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder) / "fhir", int(arguments.gigabytes * 1e9), arguments.repeats)


if __name__ == "__main__":
    main()
