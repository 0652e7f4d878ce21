"""Small runs to publish."""

from datetime import date

import pyarrow as pa

from phenorisk.results import tables
from phenorisk.results.publish import Run, publish
from phenorisk.results.read import query

DAY = date(2025, 6, 1)


def run_of(run_id, as_of=DAY):
    return Run(run_id, as_of, "standard", "checksum", '{"top_k": 150}', "0.1.0")


def batches(schema, rows):
    return [pa.RecordBatch.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)]


def rows_of(phecodes=("585.3",), people=(1, 2, 3), base=0.0, verdict="not_validated", site="mrn"):
    """Scores rise from `base` in the order of `people`."""
    scores = [
        (person, phecode, DAY, "scored", False, base + place, 100 * place / len(people), None, None)
        for phecode in phecodes
        for place, person in enumerate(people)
    ]
    reasons = [
        (people[-1], phecode, *reason)
        for phecode in phecodes
        for reason in [("RxNorm", "4603", 0.25), ("LOINC", "2160-0", 0.5)]
    ]
    return {
        "phenorisk_score": batches(tables.SCORE, scores),
        "phenorisk_reason": batches(tables.REASON, reasons),
        "phenorisk_person": batches(
            tables.PERSON, [(person, f"{site}-{person}", DAY, False) for person in people]
        ),
        "phenorisk_scorecard": batches(
            tables.SCORECARD, [(f"card {p}", p, f"Name of {p}", 1, b"\x00\xff'\\", verdict) for p in phecodes]
        ),
        "phenorisk_weight": batches(
            tables.WEIGHT,
            [(f"card {p}", p, "LOINC", "2160-0", "Creatinine", 0.5, "in the window") for p in phecodes],
        ),
    }


def published(target, run_id, as_of=DAY, **options):
    publish(target, run_of(run_id, as_of), rows_of(**options))


def fetch(target, sql, *parameters):
    return [tuple(row.values()) for row in query(target, sql, parameters).to_pylist()]


def current_runs(target):
    return dict(fetch(target, "SELECT DISTINCT phecode, run_id FROM phenorisk_current"))


def everything(target):
    names = [*tables.TABLES, "phenorisk_current"]
    return {name: sorted(fetch(target, f"SELECT * FROM {name}"), key=repr) for name in names}
