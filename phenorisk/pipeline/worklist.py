"""`worklist`: the highest-ranked people who have no diagnosis, for someone to review."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from phenorisk.errors import InputError
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.explain import published_scorecard
from phenorisk.pipeline.history import people_today
from phenorisk.pipeline.settings import Settings
from phenorisk.reports.spreadsheet import Cell, check_spreadsheet, write_spreadsheet
from phenorisk.results.read import StoredScorecard, query
from phenorisk.results.reloads import is_renumbered
from phenorisk.results.target import Target

DEFAULT_FILE = Path("worklist.xlsx")
_TOP = """
WITH top AS (
    SELECT s.*, p.source_id, p.last_contact FROM phenorisk_score s
    JOIN phenorisk_person p ON p.run_id = s.run_id AND p.person_id = s.person_id
    WHERE s.run_id = $1 AND s.phecode = $2 AND s.status = 'scored' AND p.deceased IS NOT TRUE
    ORDER BY s.score DESC, s.person_id LIMIT $3
)
"""
_PEOPLE = "SELECT * FROM top ORDER BY score DESC, person_id"
_REASONS = """
SELECT r.person_id, r.vocabulary, r.code, w.name
FROM top JOIN phenorisk_reason r USING (run_id, person_id, phecode)
LEFT JOIN (
    SELECT vocabulary, code, min(name) AS name FROM phenorisk_weight WHERE scorecard_id = $4
    GROUP BY vocabulary, code
) w USING (vocabulary, code)
ORDER BY r.contribution DESC, r.vocabulary, r.code
"""
_RELATED = """
SELECT r.person_id, r.vocabulary, r.code, r.name
FROM top JOIN phenorisk_related r USING (run_id, person_id, phecode) ORDER BY r.vocabulary, r.code
"""
_SCORES = ("score", "percentile", "adjusted_percentile", "probability")
_COLUMNS = [
    *("rank", "source_id", "person_id", "phenotype", "verdict", *_SCORES),
    *("reasons", "related_diagnoses", "last_contact", "as_of", "run_id"),
]


@dataclass(frozen=True)
class Worklist:
    file: Path
    people: int
    phecode: str
    run_id: str
    as_of: date
    verdict: str
    predates_reload: bool
    """Then the person_id column is empty: those numbers may now be other people's."""


def write_worklist(settings: Settings) -> Worklist:
    file, target = (settings.out or DEFAULT_FILE).expanduser(), destination(settings)
    check_spreadsheet(file)
    phecode, card = published_scorecard(settings, target)
    if not card.run.as_of:
        raise InputError(
            f"The current scores of {phecode} are as of each person's last record, which is for research and "
            "includes the dead. A worklist needs a run with a calendar date."
        )
    stale = card.predates_reload or bool(
        settings.omop and is_renumbered(target, card.run.run_id, people_today(settings))
    )
    rows = _rows(target, phecode, card, settings.top, with_person_id=not stale)
    write_spreadsheet(file, _COLUMNS, [[row[name] for name in _COLUMNS] for row in rows])
    return Worklist(file, len(rows), phecode, card.run.run_id, card.run.as_of, card.verdict, stale)


def _rows(
    target: Target, phecode: str, card: StoredScorecard, top: int, *, with_person_id: bool
) -> list[dict[str, Cell]]:
    which = [card.run.run_id, phecode, top]
    reasons = _by_person(query(target, _TOP + _REASONS, [*which, card.scorecard_id]).to_pylist())
    related = _by_person(query(target, _TOP + _RELATED, which).to_pylist())
    return [
        row
        | {
            "rank": rank,
            "person_id": str(row["person_id"]) if with_person_id else None,
            "phenotype": f"{card.name} ({phecode})",
            "verdict": card.verdict,
            "reasons": reasons.get(row["person_id"], "(stored only for the top decile)"),
            "related_diagnoses": related.get(row["person_id"]),
            "as_of": row["index_date"],
        }
        for rank, row in enumerate(query(target, _TOP + _PEOPLE, which).to_pylist(), 1)
    ]


def _by_person(codes: list[dict[str, Any]]) -> dict[int, str]:
    listed = defaultdict(list)
    for row in codes:
        listed[row["person_id"]].append(f"{row['name'] or ''} ({row['vocabulary']} {row['code']})".strip())
    return {person: "; ".join(texts) for person, texts in listed.items()}
