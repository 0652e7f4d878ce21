"""Scores, statuses and both percentiles for everyone, from a snapshot and finished models.

python -m benchmarks.scoring.compare --people 500000 --phenotypes 100
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.scoring import peers
from benchmarks.scoring.workload import AS_OF, Workload, write
from phenorisk.pipeline import rows, shards
from phenorisk.records.layout import Sex
from phenorisk.scoring.features import resolve
from phenorisk.scoring.lookback import Window
from phenorisk.scoring.model import Model, Site, build_models
from phenorisk.scoring.score import Scorer
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotypes
from phenorisk.vocabularies.terminology import Terminology
from phenorisk.vocabularies.vectors import read_vectors

WINDOW = Window(5, 730)
STATUSES = ["scored", "inactive", "insufficient_history", "diagnosed"]
# Everyone whose person_id is a multiple of this is compared across the three.
CHECK_ONE_IN = 256


def make_models(workload: Workload, count: int) -> list[Model]:
    snapshot, terminology, vectors = workload.snapshot, Terminology(), read_vectors(workload.vectors)
    uses = snapshot.clinical_codes
    site = Site(uses, terminology, vectors, resolve(uses, terminology, vectors.row))
    census = shards.count(shards.Population(snapshot, AS_OF, WINDOW), site.features)
    everything = Phenotypes().select(["all"])
    chosen = everything[:: len(everything) // count][:count]
    index = CodeIndex([use.code.codings for use in uses], terminology)
    settings = {"method": "standard", "window": WINDOW, "top_k": 150}
    return list(build_models(site, index, chosen, census.people_with_feature, census.people, **settings))


def peer_tables(workload: Workload, models: list[Model]) -> dict[str, pa.Table]:
    code_id = {use.code.codings: i for i, use in enumerate(workload.snapshot.clinical_codes)}
    features = {feature.code: feature.reached_by for model in models for feature in model.features}
    number = {code: i for i, code in enumerate(features)}
    other = {None: -1, "male": Sex.FEMALE, "female": Sex.MALE}
    listed = {
        "reach": [
            {"code_id": code_id[c], "feature": number[f]} for f, codes in features.items() for c in codes
        ],
        "weight": [
            {"feature": number[f.code], "phenotype": i, "weight": f.weight}
            for i, model in enumerate(models)
            for f in model.features
        ],
        "marks": [
            {"code_id": code_id[c], "phenotype": i, "own": c in model.own, "related": c in model.related}
            for i, model in enumerate(models)
            for c in {*model.own, *model.related}
        ],
        "phenotypes": [{"phenotype": i, "other_sex": other[m.phenotype.sex]} for i, m in enumerate(models)],
    }
    tables = {name: pa.Table.from_pylist(found) for name, found in listed.items()}
    narrow = {pa.int64(): pa.int32()}
    return {
        name: table.cast(
            pa.schema({field.name: narrow.get(field.type, field.type) for field in table.schema})
        )
        for name, table in tables.items()
    }


def with_phenorisk(workload: Workload, models: list[Model]) -> Iterator[pa.RecordBatch]:
    with tempfile.TemporaryDirectory() as folder:
        population = shards.Population(workload.snapshot, AS_OF, WINDOW)
        scorer = Scorer(models, workload.snapshot.clinical_codes)
        scored = shards.scored_shards(population, Path(folder))
        shards.score(population, scorer, scored, workload.snapshot.shards)
        scorecards = shards.with_references(models, scored)
        yield from rows.score_rows(shards.ScoredPopulation(scorer, scored, scorecards))


def measure(job: Callable[..., Iterable[Any]], *arguments: object) -> tuple[float, float, int, pa.Table]:
    """Seconds, peak megabytes, rows, and the rows of the people who are checked."""
    started, count, sample = time.perf_counter(), 0, []
    for batch in job(*arguments):
        count += len(batch)
        sample.append(
            pa.table(batch.take(np.flatnonzero(batch["person_id"].to_numpy() & CHECK_ONE_IN - 1 == 0)))
        )
    seconds = time.perf_counter() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, count, pa.concat_tables(sample)


def in_new_process(job: Callable[..., Any], *arguments: object) -> Any:
    """So that the peak memory is that job's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def compare(ours: pa.Table, theirs: pa.Table, models: list[Model]) -> str:
    ids = pa.array([model.phenotype.id for model in models])
    ours = ours.append_column("phenotype", pc.index_in(ours["phecode"].cast(pa.string()), ids))
    ours, theirs = (
        t.sort_by([("phenotype", "ascending"), ("person_id", "ascending")]) for t in (ours, theirs)
    )
    assert ours["status"].to_pylist() == [STATUSES[status] for status in theirs["status"].to_pylist()]
    assert ours["score"].equals(theirs["score"]) and ours["related_diagnosis"].equals(theirs["related"])
    gaps = [
        pc.max(pc.abs(pc.subtract(ours[c], theirs[c]))).as_py() for c in ("percentile", "adjusted_percentile")
    ]
    assert gaps[0] < 0.01 and gaps[1] < 0.2
    return f"same scores and statuses; percentiles within {gaps[0]:.4f}, adjusted within {gaps[1]:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"people": 500_000, "events": 100, "phenotypes": 100, "shard-size": 20_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", default=["duckdb", "pandas"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload(Path(folder))
        in_new_process(write, workload, options.people, options.events, options.shard_size, options.seed)
        models = in_new_process(make_models, workload, options.phenotypes)
        snapshot = workload.snapshot
        shared = (snapshot.folder, peer_tables(workload, models), len(snapshot.clinical_codes))
        jobs = {"phenorisk": (with_phenorisk, workload, models)}
        jobs |= {name: (getattr(peers, f"with_{name}"), *shared) for name in options.peers}
        rounds = [
            {name: in_new_process(measure, *job) for name, job in jobs.items()}
            for _ in range(options.repeats)
        ]
        print(f"{options.people:,} synthetic people, {sum(use.events for use in snapshot.codes):,} events")
    ours = statistics.median(each["phenorisk"][0] for each in rounds)
    for name in jobs:
        seconds = [each[name][0] for each in rounds]
        _, peak, count, sample = rounds[0][name]
        median = statistics.median(seconds)
        print(
            f"{name:10} {median:6.2f} s ({min(seconds):.2f} to {max(seconds):.2f}) {median / ours:5.1f}x "
            f"{peak:6,.0f} MB {count:,} rows",
            compare(rounds[0]["phenorisk"][3], sample, models) if name != "phenorisk" else "",
        )


if __name__ == "__main__":
    main()
