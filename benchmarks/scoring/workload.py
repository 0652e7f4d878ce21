"""A synthetic snapshot with skewed codes and record lengths, and random vectors for its codes."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenorisk.records.layout import PEOPLE, day_of, source_code
from phenorisk.records.snapshot import Snapshot
from phenorisk.records.writer import SnapshotWriter
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import DOMAIN_OF, Code, Domain
from phenorisk.vocabularies.links import SiteVocabulary, code_columns

AS_OF = date(2025, 1, 1)
CHUNK_PEOPLE = 20_000


@dataclass(frozen=True)
class Workload:
    folder: Path

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.folder / "snapshot")

    @property
    def vectors(self) -> Path:
        return self.folder / "vectors.parquet"


def write(workload: Workload, people: int, events_each: int, shard_size: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    diagnoses = sorted(code for code in phecodes.icd_map() if code.vocabulary == "ICD10CM")
    codes = [diagnoses[i] for i in random.choice(len(diagnoses), 12_000, replace=False)]
    codes += [
        Code(vocabulary, str(10_000 + i)) for vocabulary in ("RxNorm", "LOINC", "CPT4") for i in range(2_500)
    ]
    with_vector = codes + [Code("Phecode", code) for code in phecodes.catalogue()]
    vectors = random.normal(size=(len(with_vector), 64)).astype(np.float32)
    pq.write_table(pa.table(code_columns(with_vector) | {"vector": list(vectors)}), workload.vectors)

    # Zipf's law, with a visit for about one event in eight.
    frequency = np.append(random.permutation(1 / (np.arange(len(codes)) + 10)), 1.0)
    cumulative = np.cumsum(frequency / frequency.sum())
    today = day_of(AS_OF)
    birth = today - random.integers(365, 95 * 365, people)
    start = np.maximum(birth, today - random.integers(100, 12 * 365, people))
    end = np.where(random.random(people) < 0.15, random.integers(start, today), today)
    person_id = np.cumsum(random.integers(1, 50, people))
    dead = (end < today) & (random.random(people) < 0.3)
    unknown = pa.nulls(people, pa.string())
    sex = random.choice(3, people, p=[0.01, 0.49, 0.5])
    rows = [person_id, sex, _dates(birth), _dates(end, ~dead), unknown, unknown, unknown]
    writer = SnapshotWriter(workload.snapshot.folder, pa.table(rows, PEOPLE.names), shard_size)
    writer.add_periods("periods", pa.array(person_id), _dates(start), _dates(end))
    for first in range(0, people, CHUNK_PEOPLE):
        chunk = np.arange(first, min(first + CHUNK_PEOPLE, people))
        who = np.repeat(chunk, random.poisson(events_each * random.lognormal(-0.5, 1, len(chunk))))
        code = np.searchsorted(cumulative, random.random(len(who))).clip(max=len(codes))
        # Two events in five repeat the code before them, as refills and follow-ups do.
        code = code[np.maximum.accumulate(np.arange(len(who)) * (random.random(len(who)) > 0.4))]
        when = _dates(random.integers(start[who], end[who] + 1))
        writer.add_events("events", pa.array(person_id[who]), when, code, np.zeros(len(who), np.int8))
    described = [source_code(DOMAIN_OF[code.vocabulary], (code,), "events", "synthetic") for code in codes]
    writer.finish([*described, source_code(Domain.VISIT, (), "events", "visit")], SiteVocabulary())


def _dates(days: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    return pa.array(days.astype(np.int32), mask=missing).cast(pa.date32())
