"""Creates the tables and the view, and checks the version of ones that exist."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.results.tables import SCHEMA_VERSION, TABLES, Table

# Spellings that both databases take.
SQL_TYPES = {
    pa.bool_(): "boolean",
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.float64(): "double precision",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamptz",
    pa.string(): "text",
    pa.binary(): "bytea",
}

# The names are bare: DuckDB would read `results.` as the database in a file called results.duckdb.
_CURRENT = """
CREATE VIEW phenorisk_current AS
SELECT s.run_id, s.person_id, p.source_id, s.phecode, c.name, s.index_date, s.status, s.related_diagnosis,
       s.score, s.percentile, s.adjusted_percentile, s.probability,
       c.verdict, c.scorecard_id, r.method, r.as_of, r.published_at
FROM phenorisk_run_scorecard l
JOIN phenorisk_run r ON r.run_id = l.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
JOIN phenorisk_score s ON s.run_id = l.run_id AND s.phecode = l.phecode
LEFT JOIN phenorisk_person p ON p.run_id = s.run_id AND p.person_id = s.person_id
WHERE l.is_current
"""


class Session(Protocol):
    """A connection on which bare table names mean the results schema. Parameters are $1, $2, ..."""

    @property
    def schema(self) -> str: ...

    def execute(self, sql: str, *parameters: object) -> pa.Table: ...

    def table_names(self) -> list[str]: ...

    def create(self, table: Table) -> None: ...

    def load(self, table: Table, chunks: Iterator[pa.Table], run_id: str, run_number: int) -> None: ...


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def create_table_sql(table: Table, types: Mapping[pa.DataType, str] = SQL_TYPES) -> str:
    parts = [
        f"{identifier(field.name)} {types[field.type]}{'' if field.nullable else ' NOT NULL'}"
        for field in table.stored
    ]
    if table.unique and not table.partitioned:
        parts.append(f"PRIMARY KEY ({table.unique})")
    return f"CREATE TABLE {table.name} ({', '.join(parts)})"


def has_results(session: Session) -> bool:
    """Whether the tables exist. Tables of another version are refused."""
    if "phenorisk_schema" not in session.table_names():
        return False
    # Named in full, so that a role with no rights in the schema is told so.
    stored = session.execute(f"SELECT max(version) FROM {session.schema}.phenorisk_schema")[0][0].as_py()
    if stored != SCHEMA_VERSION:
        newer = stored is not None and stored > SCHEMA_VERSION
        raise InputError(
            f"The results tables have schema version {stored}, and this phenorisk knows version "
            f"{SCHEMA_VERSION}. {'Upgrade phenorisk, or use' if newer else 'Use'} another results schema."
        )
    return True


def create_results(session: Session) -> None:
    for table in TABLES.values():
        session.create(table)
    session.execute(_CURRENT)
    session.execute("INSERT INTO phenorisk_schema VALUES ($1)", SCHEMA_VERSION)


def repeated_rows(table: Table) -> InputError:
    return InputError(f"The run has more than one {table.name} row for the same ({table.unique}).")
