"""The current percentiles as OMOP MEASUREMENT rows, for tools that read nothing but the CDM."""

import json

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.records.layout import OWN_ROWS
from phenorisk.results.layout import Session, identifier
from phenorisk.results.tables import Table

FIRST_ROW_ID, FIRST_CONCEPT_ID, LAST_ID = 2_000_000_001, 2_140_000_001, 2**31 - 1
_STANDARD_ALGORITHM = 32882
_MEASUREMENT = Table(
    "measurement",
    pa.schema(
        {
            "measurement_id": pa.int32(),
            "person_id": pa.int64(),
            "measurement_concept_id": pa.int32(),
            "measurement_date": pa.date32(),
            "measurement_type_concept_id": pa.int32(),
            "value_as_number": pa.float64(),
            "measurement_source_value": pa.string(),
            "measurement_source_concept_id": pa.int32(),
            "unit_source_value": pa.string(),
            "value_source_value": pa.string(),
        }
    ),
    per_run=False,
)
_RUNS = """
SELECT DISTINCT r.run_id, r.measurement_schema, r.settings, r.predates_reload
FROM phenorisk_run r JOIN phenorisk_run_scorecard l ON l.run_id = r.run_id
WHERE l.is_current AND r.measurement_schema IS NOT NULL ORDER BY r.run_id
"""
_NEW_CONCEPTS = f"""
INSERT INTO phenorisk_concept
SELECT (SELECT coalesce(max(concept_id), {FIRST_CONCEPT_ID - 1}) FROM phenorisk_concept)
       + row_number() OVER (ORDER BY l.phecode), l.phecode, 'Risk percentile: ' || c.name
FROM phenorisk_run_scorecard l JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
WHERE l.run_id = $1 AND l.phecode NOT IN (SELECT phecode FROM phenorisk_concept)
"""
_INSERT = f"""
INSERT INTO {{table}} ({", ".join(_MEASUREMENT.given.names)})
SELECT CAST($2 AS bigint) + row_number() OVER (ORDER BY s.phecode, s.person_id), s.person_id, 0, s.index_date,
       {_STANDARD_ALGORITHM}, s.percentile, substr('{OWN_ROWS}' || s.phecode, 1, 50), c.concept_id,
       'percentile', s.verdict
FROM phenorisk_current s JOIN phenorisk_concept c ON c.phecode = s.phecode
WHERE s.run_id = $1 AND s.status = 'scored' {{same_person}}
"""


def measurement_schemas(session: Session) -> set[str]:
    """Those that the current runs write to."""
    return set(session.execute(_RUNS)["measurement_schema"].to_pylist())


def refresh_measurements(session: Session, schema: str) -> None:
    """Replaces our own rows, and touches no others."""
    is_cdm = schema != session.schema_name
    if not is_cdm and _MEASUREMENT.name not in session.table_names():
        session.create(_MEASUREMENT)
    table = f"{identifier(schema)}.measurement" if is_cdm else "measurement"
    reserved = f"measurement_id BETWEEN {FIRST_ROW_ID} AND {LAST_ID}"
    session.execute(f"DELETE FROM {table} WHERE {reserved} AND measurement_source_value LIKE '{OWN_ROWS}%'")
    for run in session.execute(_RUNS).to_pylist():
        if run["measurement_schema"] != schema or run["predates_reload"]:
            continue
        last = session.execute(f"SELECT CAST(max(measurement_id) AS bigint) FROM {table} WHERE {reserved}")
        start = last[0][0].as_py() or FIRST_ROW_ID - 1
        count = "SELECT count(*) FROM phenorisk_current WHERE run_id = $1 AND status = 'scored'"
        if start + session.execute(count, run["run_id"])[0][0].as_py() > LAST_ID:
            raise InputError(f"{table} has too few free ids above {start:,}. Write fewer phenotypes to it.")
        session.execute(_NEW_CONCEPTS, run["run_id"])
        same_person = _same_person(schema, run["settings"]) if is_cdm else ""
        session.execute(_INSERT.format(table=table, same_person=same_person), run["run_id"], start)


def _same_person(schema: str, settings: str) -> str:
    """The CDM may have been reloaded since the run read it, with no run since to notice."""
    table, column = _identifiers(schema, settings)
    return f"""AND EXISTS (
        SELECT 1 FROM {table} p
        WHERE p.person_id = s.person_id AND trim(CAST(p.{column} AS text)) = s.source_id
    )"""


def _identifiers(schema: str, settings: str) -> tuple[str, str]:
    """The table and column from which a run with these stored settings took each source_id."""
    stored = json.loads(settings)
    table = identifier((stored.get("source_id_table") or "person").lower())
    return f"{identifier(schema)}.{table}", identifier(stored["source_id_column"].lower())


def check_cdm(session: Session, schema: str, settings: str) -> None:
    """Fails now if the rows could not be written at the end of a long run."""
    measurement, (table, column) = f"{identifier(schema)}.measurement", _identifiers(schema, settings)
    session.execute(f"SELECT person_id, {column} FROM {table} LIMIT 0")
    session.execute(f"SELECT {', '.join(_MEASUREMENT.given.names)} FROM {measurement} LIMIT 0")
    rights = "SELECT has_table_privilege($1, 'INSERT') AND has_table_privilege($1, 'DELETE')"
    if not session.execute(rights, measurement)[0][0].as_py():
        raise InputError(f"measurement_schema needs INSERT and DELETE on {measurement} for this role.")
