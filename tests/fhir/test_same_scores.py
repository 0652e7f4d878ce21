import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import extract, files, piles, workers
from phenorisk.fhir_adapter.bundle import read_bundle
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.records.snapshot import Shard
from tests import population, published
from tests.fhir import twin
from tests.fhir.samples import bundle, condition, patient, read_source, resource, snapshot_of

SCORES = f"""
    SELECT source_id, phecode, {published.COLUMNS}
    FROM phenorisk_current ORDER BY 1, 2
"""


def some_people(seed, count):
    people = population.random_people(seed, count)
    for person in people[::2]:
        person.visits += [day for _, day in person.events[:2]]
    return twin.with_fhir_periods(people)


@pytest.mark.parametrize(
    ("seed", "as_of"), [(0, population.AS_OF), (1, population.AS_OF), (2, "last-record")]
)
def test_one_population_gets_the_same_scores_as_omop_ndjson_and_bundles(cli, tmp_path, seed, as_of):
    people = some_people(seed, 150)
    records = twin.records(people, seed)
    options = [*population.write_knowledge(tmp_path, population.random_vectors(seed)), "--as-of", as_of]
    options += [part for phecode in population.PHECODES for part in ("--phenotype", phecode)]

    def scores(*source):
        assert cli("run", *source, *options, "--no-validate", "--json").json["phenotypes"]
        return published.sql(SCORES)

    expected = scores("--omop", population.write_parquet(population.omop_tables(people), tmp_path / "omop"))
    assert {"scored", "diagnosed", "insufficient_history"} <= {row["status"] for row in expected}
    assert len({row["score"] for row in expected}) > 20
    assert scores("--fhir", twin.write_ndjson(records, tmp_path / "ndjson", seed)) == expected
    assert scores("--fhir", twin.write_bundles(records, tmp_path / "bundles.zip")) == expected


def test_processes_blocks_and_piles_change_nothing(tmp_path, monkeypatch):
    source = twin.write_ndjson(twin.records(some_people(3, 60), 3), tmp_path / "ndjson")
    expected = read_source(source)
    monkeypatch.setattr(workers, "PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(workers, "THREADS", 2)
    monkeypatch.setattr(workers, "TASK_BYTES", 7000)
    monkeypatch.setattr(files, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(files, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(extract, "_INPUT_BYTES_PER_PILE", 20_000)
    monkeypatch.setattr(piles, "_BUFFERED_ROWS", 7)
    assert read_source(source, shard_size=7) == expected
    assert len(expected.events) > 200


def test_a_bundle_in_memory_gives_what_the_batch_gives():
    events = 0
    for resources in twin.records(some_people(4, 25), 4):
        whose = next(one for one in resources if one["resourceType"] == "Patient")
        outside_life = [
            condition(
                "ICD10CM:E11.9", year, recordedDate=year, subject={"reference": f"Patient/{whose['id']}"}
            )
            for year in ("1900", "2030")
        ]
        text = json.dumps(bundle(*resources, *outside_life)).encode()
        Path("bundle.json").write_bytes(text)
        live, batch = read_bundle(text, FhirOptions()), snapshot_of("bundle.json")
        assert live.source_ids == [whose["id"]] and not live.is_partial
        assert live.codes == batch.codes
        assert np.array_equal(live.identities, batch.identities)
        for part in fields(Shard):
            ours, theirs = getattr(live.shard, part.name), getattr(batch.shard(0), part.name)
            assert np.array_equal(ours, theirs) and ours.dtype == theirs.dtype, part.name
        events += len(live.shard.code)
    assert events > 100


def test_a_bundle_in_memory_says_when_it_is_partial_empty_or_broken():
    def live(document):
        return read_bundle(json.dumps(document).encode(), FhirOptions())

    failure = resource("OperationOutcome", issue=[{"severity": "error"}])
    assert live(bundle(patient(), link=[{"relation": "next", "url": "more"}])).is_partial
    assert live(bundle(patient(), failure)).is_partial
    assert live(bundle()).source_ids == []
    request = live({"prefetch": {"who": patient(), "what": bundle(condition()), "none": None}})
    assert [use.events for use in request.codes] == [1]
    for broken in ({}, bundle(patient(), condition(recordedDate="soon")), "text"):
        with pytest.raises(InputError, match="The Bundle, line 1"):
            live(broken)


def test_a_bundle_in_memory_needs_neither_pandas_nor_torch():
    script = (
        "import sys; from phenorisk.fhir_adapter import bundle;"
        "assert bundle.read_bundle(sys.stdin.buffer.read(), bundle.FhirOptions()).codes;"
        "assert not {'pandas', 'torch'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(bundle(patient(), condition())).encode(), check=True
    )
