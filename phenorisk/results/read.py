"""Looks up published results. Nothing here creates or changes anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.results.layout import has_results
from phenorisk.results.publish import RUN_COLUMNS, Run
from phenorisk.results.tables import SCORE
from phenorisk.results.target import Target, reading

_CURRENT_SCORECARDS = """
FROM phenorisk_run_scorecard l
JOIN phenorisk_run r ON r.run_id = l.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
WHERE l.is_current
"""
_SCORECARD = f"""
SELECT {", ".join(f"r.{name}" for name in RUN_COLUMNS)},
       c.scorecard_id, c.name, c.format_version, c.content, c.verdict
{_CURRENT_SCORECARDS} AND l.phecode = $1
"""
_SCORE = f"""
SELECT {", ".join(f"s.{name}" for name in SCORE.names)}, p.source_id
FROM phenorisk_score s
LEFT JOIN phenorisk_person p ON p.run_id = s.run_id AND p.person_id = s.person_id
WHERE s.run_id = $1 AND s.person_id = $2 AND s.phecode = $3
"""
_REASONS = """
SELECT r.vocabulary, r.code,
       (SELECT min(w.name) FROM phenorisk_weight w
        WHERE w.scorecard_id = l.scorecard_id AND w.vocabulary = r.vocabulary AND w.code = r.code) AS name,
       r.contribution
FROM phenorisk_reason r
JOIN phenorisk_run_scorecard l ON l.run_id = r.run_id AND l.phecode = r.phecode
WHERE r.run_id = $1 AND r.person_id = $2 AND r.phecode = $3
ORDER BY r.contribution DESC, r.vocabulary, r.code
"""


@dataclass(frozen=True)
class StoredScorecard:
    run: Run
    scorecard_id: str
    name: str
    format_version: int
    content: bytes = field(repr=False)
    verdict: str


@dataclass(frozen=True)
class StoredScore:
    person_id: int
    phecode: str
    index_date: date
    status: str
    related_diagnosis: bool
    score: float
    percentile: float | None
    adjusted_percentile: float | None
    probability: float | None
    source_id: str | None


def query(target: Target, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
    """Runs one read-only statement. Parameters are $1, $2, ..., and table names need no schema."""
    with reading(target) as session:
        if not has_results(session):
            raise InputError(f"There are no results at {target}. `phenorisk run` writes them.")
        return session.execute(sql, *parameters)


def current_scorecard(target: Target, phecode: str) -> StoredScorecard | None:
    """The scorecard and the run behind a phenotype's rows in phenorisk_current."""
    for row in query(target, _SCORECARD, [phecode]).to_pylist():
        run = Run(**{name: row.pop(name) for name in RUN_COLUMNS})
        return StoredScorecard(run, **row)
    return None


def current_phenotypes(target: Target) -> dict[str, str]:
    """The name of each phenotype that has current scores, by phecode."""
    found = query(target, f"SELECT l.phecode, c.name {_CURRENT_SCORECARDS} ORDER BY l.phecode")
    return {row["phecode"]: row["name"] for row in found.to_pylist()}


def person_score(target: Target, run_id: str, person_id: int, phecode: str) -> StoredScore | None:
    rows = query(target, _SCORE, [run_id, int(person_id), phecode]).to_pylist()
    return StoredScore(**rows[0]) if rows else None


def person_reasons(target: Target, run_id: str, person_id: int, phecode: str) -> pa.Table:
    """Vocabulary, code, name and contribution, largest first."""
    return query(target, _REASONS, [run_id, int(person_id), phecode])
