"""Which run's scores are current for each phenotype. It follows from the stored runs alone."""

from phenorisk.results.layout import Session
from phenorisk.results.measurements import measurement_schemas, refresh_measurements

# The last run to be published, among those that no earlier run has overtaken with a later date.
_CHOOSE = """
WITH candidates AS (
    SELECT l.phecode, l.run_id, r.run_number, r.as_of,
           max(r.as_of) OVER (PARTITION BY l.phecode ORDER BY r.run_number) AS latest
    FROM phenorisk_run_scorecard l JOIN phenorisk_run r ON r.run_id = l.run_id
    WHERE r.status = 'published' AND l.people > 0
)
SELECT DISTINCT ON (phecode) phecode, run_id FROM candidates
WHERE as_of IS NULL OR as_of = latest
ORDER BY phecode, run_number DESC
"""
_UPDATE = f"""
UPDATE phenorisk_run_scorecard SET is_current = NOT is_current
WHERE is_current <> ((phecode, run_id) IN ({_CHOOSE}))
"""


def choose_current(session: Session) -> None:
    """To be called after any change to the runs. The MEASUREMENT rows follow in the same transaction."""
    before = measurement_schemas(session)
    session.execute(_UPDATE)
    for schema in sorted(before | measurement_schemas(session)):
        refresh_measurements(session, schema)
