"""Findings as rows of the results tables."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from phenorisk.results import tables
from phenorisk.scoring.validation.findings import Findings
from phenorisk.scoring.validation.matched_sets import MatchedCohort


def validation_rows(
    findings: Mapping[str, Findings], scorecard_ids: Mapping[str, str]
) -> Iterator[pa.RecordBatch]:
    for phecode, found in findings.items():
        rows = [
            (scorecard_ids[phecode], phecode, m.name, m.subgroup, *vars(m.estimate).values(), m.n)
            for m in found.metrics
        ]
        if rows:
            yield pa.record_batch(list(zip(*rows, strict=True)), schema=tables.VALIDATION)


def survival_rows(findings: Mapping[str, Findings]) -> Iterator[pa.RecordBatch]:
    for phecode, found in findings.items():
        for curve in found.curves:
            whose = [pa.repeat(value, len(curve.day)) for value in (phecode, curve.quartile)]
            columns = [*whose, curve.day, curve.survival, curve.low, curve.high, curve.at_risk]
            yield pa.record_batch(columns, names=tables.SURVIVAL.names)


def cohort_rows(cohorts: Mapping[str, MatchedCohort]) -> Iterator[pa.RecordBatch]:
    for phecode, cohort in cohorts.items():
        columns = [
            pa.repeat(phecode, len(cohort.person_id)),
            cohort.is_case.cumsum(),
            pa.array(["control", "case"]).take(cohort.is_case.astype(np.int8)),
            cohort.person_id,
            pa.array(cohort.index_day).view(pa.date32()),
        ]
        yield pa.record_batch(columns, names=tables.MATCH.names)
