"""A run's matched cohorts in an OMOP COHORT table, for HADES packages to read."""

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.results.layout import Session
from phenorisk.results.tables import Table

# ATLAS numbers its cohorts from 1, and erases a cohort's rows whenever it generates that number.
FIRST_ID, LAST_ID = 2_000_000_001, 2**31 - 1
_COHORT = Table(
    "cohort",
    pa.schema(
        {
            "cohort_definition_id": pa.int32(),
            "subject_id": pa.int64(),
            "cohort_start_date": pa.date32(),
            "cohort_end_date": pa.date32(),
        }
    ),
    per_run=False,
)
_LAST_USED = f"""
SELECT max(cohort_definition_id) FROM (
    SELECT cohort_definition_id FROM cohort UNION ALL SELECT cohort_definition_id FROM phenorisk_cohort
) AS used WHERE cohort_definition_id BETWEEN {FIRST_ID} AND {LAST_ID}
"""
_NUMBER = """
INSERT INTO phenorisk_cohort
SELECT run_id, phecode, role, CAST($2 AS bigint) + row_number() OVER (ORDER BY phecode, role)
FROM (SELECT DISTINCT run_id, phecode, role FROM phenorisk_match WHERE run_id = $1) AS cohorts
"""
_FILL = f"""
INSERT INTO cohort ({", ".join(_COHORT.given.names)})
SELECT DISTINCT c.cohort_definition_id, m.person_id, m.index_date, m.index_date
FROM phenorisk_match m JOIN phenorisk_cohort c USING (run_id, phecode, role) WHERE run_id = $1
"""


def add_cohorts(session: Session, run_id: str) -> None:
    """Each cohort gets an id that was never used, so no row that is there already is touched."""
    count = "SELECT count(DISTINCT phecode) FROM phenorisk_match WHERE run_id = $1"
    if not (phenotypes := session.execute(count, run_id)[0][0].as_py()):
        return
    if _COHORT.name not in map(str.lower, session.table_names()):
        session.create(_COHORT)
    last = int(session.execute(_LAST_USED)[0][0].as_py() or FIRST_ID - 1)
    if last + 2 * phenotypes > LAST_ID:
        raise InputError(f"COHORT has no free ids above {last}. Remove that cohort, or use another schema.")
    session.execute(_NUMBER, run_id, last)
    session.execute(_FILL, run_id)
