"""Looks up published results. Nothing here creates or changes anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.results.layout import has_results
from phenorisk.results.promotion import PROMOTED
from phenorisk.results.publish import RUN_COLUMNS, Run
from phenorisk.results.tables import PROFILE, SCORE
from phenorisk.results.target import Target, has_been_written, reading
from phenorisk.scoring.stored_terminology import StoredTerminology, unpack_terminology

_CURRENT_SCORECARDS = """
FROM phenorisk_run_scorecard l
JOIN phenorisk_run r ON r.run_id = l.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
WHERE l.is_current
"""
_SCORECARD_COLUMNS = f"""
{", ".join(f"r.{name}" for name in RUN_COLUMNS)},
c.scorecard_id, c.name, c.format_version, c.content, c.verdict, r.predates_reload
"""
_SCORECARD = f"SELECT {_SCORECARD_COLUMNS} {_CURRENT_SCORECARDS} AND l.phecode = $1"
_PROMOTED = f"""
SELECT {_SCORECARD_COLUMNS}, p.phecode FROM ({PROMOTED}) p
JOIN phenorisk_run r ON r.run_id = p.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = p.scorecard_id
"""
# For each aggregate and the settings behind it, the value in the latest run that has it.
_PROFILE = """
SELECT DISTINCT ON (p.name, p.subject, p.basis) p.name, p.subject, p.value, p.basis
FROM phenorisk_profile p JOIN phenorisk_run r ON r.run_id = p.run_id
WHERE r.status = 'published' ORDER BY p.name, p.subject, p.basis, r.run_number DESC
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
    predates_reload: bool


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


def no_results(target: Target) -> InputError:
    return InputError(f"There are no results at {target}. `phenorisk run` writes them.")


def query(target: Target, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
    """Runs one read-only statement. Parameters are $1, $2, ..., and table names need no schema."""
    with reading(target) as session:
        if not has_results(session):
            raise no_results(target)
        return session.execute(sql, *parameters)


def current_scorecard(target: Target, phecode: str) -> StoredScorecard | None:
    """The scorecard and the run behind a phenotype's rows in phenorisk_current."""
    return next(map(_scorecard, query(target, _SCORECARD, [phecode]).to_pylist()), None)


def promoted_scorecards(target: Target) -> dict[str, StoredScorecard]:
    rows = query(target, _PROMOTED).to_pylist() if has_been_written(target) else []
    return {row.pop("phecode"): _scorecard(row) for row in rows}


def _scorecard(row: dict[str, Any]) -> StoredScorecard:
    run = Run(**{name: row.pop(name) for name in RUN_COLUMNS})
    return StoredScorecard(run, **row)


def last_profile(target: Target) -> pa.Table:
    return query(target, _PROFILE) if has_been_written(target) else PROFILE.empty_table()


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


def stored_terminology(target: Target, run_id: str, checksum: str) -> StoredTerminology:
    sql = "SELECT content FROM phenorisk_terminology WHERE run_id = $1 AND embeddings_checksum = $2"
    if not len(found := query(target, sql, [run_id, checksum])):
        raise InputError(f"Run {run_id} has no stored terminology. It may just have been pruned: try again.")
    return unpack_terminology(found[0][0].as_py())
