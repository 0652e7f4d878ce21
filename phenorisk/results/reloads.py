"""Noticing that a reload of the source has given people other person_ids than the stored scores have."""

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.results.current import choose_current
from phenorisk.results.layout import Session
from phenorisk.results.read import query
from phenorisk.results.target import Target, has_been_written, reading, writing

_PAGE_ROWS = 500_000
# The current runs, and the last one. An earlier run was compared with a later one in its turn.
_TO_COMPARE = """
WITH trusted AS (
    SELECT r.run_id, r.run_number, l.is_current
    FROM phenorisk_run r JOIN phenorisk_run_scorecard l ON l.run_id = r.run_id
    WHERE l.people > 0 AND NOT r.predates_reload
)
SELECT DISTINCT run_id, run_number FROM trusted
WHERE is_current OR run_number = (SELECT max(run_number) FROM trusted)
ORDER BY run_number DESC
"""
_PAGE = """
SELECT person_id, source_id FROM phenorisk_person
WHERE run_id = $1 AND person_id >= $2 AND source_id IS NOT NULL ORDER BY person_id LIMIT $3
"""


def is_renumbered(target: Target, run_id: str, people: pa.Table) -> bool:
    """`people` has today's person_id and source_id. It only reads."""
    with reading(target) as session:
        return _disagrees(session, run_id, people)


def note_reload(target: Target, people: pa.Table) -> None:
    """Marks the runs that predate a renumbering."""
    for run in query(target, _TO_COMPARE).to_pylist() if has_been_written(target) else []:
        if is_renumbered(target, run["run_id"], people):
            with writing(target) as session:
                sql = "UPDATE phenorisk_run SET predates_reload = true WHERE run_number <= $1"
                session.execute(sql, run["run_number"])
                choose_current(session)
            return


def _disagrees(session: Session, run_id: str, people: pa.Table) -> bool:
    start = -(2**63)
    while True:
        stored = session.execute(_PAGE, run_id, start, _PAGE_ROWS)
        if len(stored) and _renumbered(stored, people):
            return True
        if len(stored) < _PAGE_ROWS:
            return False
        start = stored["person_id"][-1].as_py()


def _renumbered(stored: pa.Table, people: pa.Table) -> bool:
    """A number now names someone else, or someone has moved to a new one. People may come and go."""
    row = pc.index_in(stored["person_id"], people["person_id"])
    if pc.any(pc.not_equal(people["source_id"].take(row), stored["source_id"])).as_py():
        return True
    gone = stored["source_id"].filter(row.is_null())
    # An identifier that several people share does not show that one of them has moved.
    newcomers = people.filter(pc.invert(pc.is_in(people["person_id"], stored["person_id"])))
    return bool(pc.any(pc.is_in(gone, newcomers["source_id"])).as_py())
