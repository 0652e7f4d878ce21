"""The stored runs: listing them, rolling one back, and deleting old ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime

from phenorisk.errors import InputError
from phenorisk.results.current import choose_current
from phenorisk.results.layout import Session, prepare_results
from phenorisk.results.promotion import PROMOTED
from phenorisk.results.read import no_results, query
from phenorisk.results.tables import TABLES
from phenorisk.results.target import Target, has_been_written, writing

_LIST = f"""
SELECT r.run_id, r.status, r.as_of, r.method, r.published_at, r.predates_reload,
       (SELECT count(*) FROM phenorisk_run_scorecard l WHERE l.run_id = r.run_id) AS phenotypes,
       (SELECT CAST(coalesce(sum(people), 0) AS bigint) FROM phenorisk_run_scorecard l
        WHERE l.run_id = r.run_id) AS scores,
       (SELECT count(*) FROM phenorisk_run_scorecard l WHERE l.run_id = r.run_id AND is_current) AS current,
       (SELECT count(*) FROM ({PROMOTED}) p WHERE p.run_id = r.run_id) AS promoted,
       (SELECT count(DISTINCT name) FROM phenorisk_check c
        WHERE c.run_id = r.run_id AND NOT passed) AS checks_not_passed
FROM phenorisk_run r ORDER BY r.run_number DESC
"""
_CURRENT = """
SELECT l.phecode, l.run_id, r.predates_reload
FROM phenorisk_run_scorecard l JOIN phenorisk_run r ON r.run_id = l.run_id
WHERE l.is_current ORDER BY r.run_number DESC
"""
# Kept: each phenotype's latest runs, whatever is current or promoted, the latest validation of a kept
# scorecard, and as many of the latest runs of any kind, so that a recent failure can be looked into.
_PRUNABLE = f"""
WITH scoring AS (
    SELECT l.run_id, l.is_current,
           row_number() OVER (PARTITION BY l.phecode ORDER BY r.run_number DESC) AS place
    FROM phenorisk_run_scorecard l JOIN phenorisk_run r ON r.run_id = l.run_id
    WHERE r.status = 'published' AND l.people > 0
), in_use AS (
    SELECT run_id FROM scoring WHERE is_current OR place <= $1
    UNION SELECT run_id FROM ({PROMOTED}) p
), evidence AS (
    SELECT DISTINCT ON (l.scorecard_id) l.run_id
    FROM phenorisk_run_scorecard l JOIN phenorisk_run r ON r.run_id = l.run_id
    WHERE l.scorecard_id IN (SELECT scorecard_id FROM phenorisk_run_scorecard JOIN in_use USING (run_id))
      AND EXISTS (SELECT 1 FROM phenorisk_validation v WHERE v.run_id = l.run_id AND v.phecode = l.phecode)
    ORDER BY l.scorecard_id, r.run_number DESC
)
SELECT run_id, run_number FROM phenorisk_run
WHERE run_id NOT IN (SELECT run_id FROM in_use UNION SELECT run_id FROM evidence)
  AND run_number <= (SELECT max(run_number) FROM phenorisk_run) - $1
ORDER BY run_number
"""
_COHORT_ROWS = """
DELETE FROM cohort
WHERE cohort_definition_id IN (SELECT cohort_definition_id FROM phenorisk_cohort WHERE run_id = $1)
"""


@dataclass(frozen=True)
class StoredRun:
    run_id: str
    status: str
    as_of: date | None
    method: str
    published_at: datetime
    predates_reload: bool
    phenotypes: int
    scores: int
    current: int
    promoted: int
    """These two count phenotypes."""
    checks_not_passed: int


@dataclass(frozen=True)
class Rollback:
    rolled_back: str
    now_current: dict[str, str | None]
    """The run that has taken over each phenotype, if there is one."""
    predates_reload: bool


def list_runs(target: Target) -> list[StoredRun]:
    """Latest first."""
    return [StoredRun(**row) for row in query(target, _LIST).to_pylist()]


def roll_back(target: Target, run_id: str | None = None) -> Rollback:
    """Withdraws a run, by default the latest with current scores. Its rows stay until they are pruned."""
    with _changing(target) as session:
        before = session.execute(_CURRENT).to_pylist()
        withdrawn = run_id or next((row["run_id"] for row in before), "")
        published = "FROM phenorisk_run WHERE run_id = $1 AND status = 'published'"
        if not session.execute(f"SELECT 1 {published}", withdrawn):
            raise InputError(f"{target} has no such published run. `phenorisk runs list` shows them.")
        session.execute("UPDATE phenorisk_run SET status = 'rolled_back' WHERE run_id = $1", withdrawn)
        choose_current(session)
        after = {row["phecode"]: row for row in session.execute(_CURRENT).to_pylist()}
        heirs = {
            row["phecode"]: after.get(row["phecode"], {}) for row in before if row["run_id"] == withdrawn
        }
        if not run_id and not any(heirs.values()):
            raise InputError(
                f"There is no earlier run to go back to. To withdraw {withdrawn} all the same, and leave its "
                "phenotypes with no scores, name it."
            )
    return Rollback(
        withdrawn,
        {phecode: heir.get("run_id") for phecode, heir in sorted(heirs.items())},
        any(heir.get("predates_reload") for heir in heirs.values()),
    )


def prunable(target: Target, keep: int) -> list[str]:
    return list(query(target, _PRUNABLE, [keep])["run_id"].to_pylist())


def prune(target: Target, keep: int) -> list[str]:
    """Returns the runs that it deleted."""
    if not prunable(target, keep):
        return []
    with _changing(target) as session:
        runs = session.execute(_PRUNABLE, keep).to_pylist()
        for run in runs:
            if session.execute("SELECT 1 FROM phenorisk_cohort WHERE run_id = $1", run["run_id"]):
                session.execute(_COHORT_ROWS, run["run_id"])
            for table in TABLES.values():
                if table.per_run:
                    session.remove(table, run["run_id"], run["run_number"])
        for name in ("phenorisk_weight", "phenorisk_scorecard"):
            in_use = "SELECT scorecard_id FROM phenorisk_run_scorecard"
            session.execute(f"DELETE FROM {name} WHERE scorecard_id NOT IN ({in_use})")
    return [run["run_id"] for run in runs]


def migrate(target: Target) -> None:
    """Any write does this first; readers need it done before they can read."""
    with _changing(target):
        pass


@contextmanager
def _changing(target: Target) -> Iterator[Session]:
    if not has_been_written(target):
        raise no_results(target)
    with writing(target) as session:
        prepare_results(session)
        yield session
