"""Reading back what a run published."""

from phenorisk.results.read import query
from phenorisk.results.target import results_target

COLUMNS = "index_date, status, related_diagnosis, score, percentile, adjusted_percentile"


def sql(statement, results="phenorisk.duckdb"):
    return query(results_target(str(results)), statement).to_pylist()


def current(results="phenorisk.duckdb"):
    """Rows by (phecode, person_id)."""
    rows = sql(f"SELECT phecode, person_id, {COLUMNS} FROM phenorisk_current", results)
    found = {(row.pop("phecode"), row.pop("person_id")): row for row in rows}
    assert len(found) == len(rows)
    return found
