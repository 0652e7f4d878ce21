"""Creates the tables and the view, and brings ones that exist up to date."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.results.tables import TABLES, Table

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
CREATE OR REPLACE VIEW phenorisk_current AS
SELECT s.run_id, s.person_id, p.source_id, s.phecode, c.name, s.index_date, s.status, s.related_diagnosis,
       s.score, s.percentile, s.adjusted_percentile, s.probability,
       c.verdict, c.scorecard_id, r.method, r.as_of, r.published_at, r.predates_reload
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
    def schema_name(self) -> str: ...

    @property
    def schema(self) -> str: ...

    def execute(self, sql: str, *parameters: object) -> pa.Table: ...

    def table_names(self) -> list[str]: ...

    def create(self, table: Table) -> None: ...

    def load(self, table: Table, chunks: Iterator[pa.Table], run_id: str, run_number: int) -> None: ...

    def remove(self, table: Table, run_id: str, run_number: int) -> None: ...


# Each takes the tables from one version to the next, starting at 1. A release that changes `tables.py` adds
# one. The view is replaced afterwards, which keeps its grants, so new columns go at its end.
MIGRATIONS: list[Callable[[Session], object]] = []


def schema_version() -> int:
    return len(MIGRATIONS) + 1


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


def stored_version(session: Session) -> int | None:
    """None if there are no tables yet. Those of a newer phenorisk are refused."""
    if "phenorisk_schema" not in session.table_names():
        return None
    # Named in full, so that a role with no rights in the schema is told so.
    stored = session.execute(f"SELECT max(version) FROM {session.schema}.phenorisk_schema")[0][0].as_py() or 0
    if not 1 <= stored <= schema_version():
        raise InputError(
            f"The results tables have schema version {stored}, and this phenorisk knows version "
            f"{schema_version()}. {'Upgrade phenorisk, or use' if stored > 0 else 'Use'} another results "
            "schema."
        )
    return int(stored)


def has_results(session: Session) -> bool:
    """Whether there are tables to read."""
    stored = stored_version(session)
    if stored and stored < schema_version():
        raise InputError(
            f"The results tables have the older schema version {stored}. `phenorisk runs migrate` or the "
            "next run brings them up to date."
        )
    return bool(stored)


def prepare_results(session: Session) -> None:
    """Creates or migrates the tables. It is part of the writer's transaction, so it is all or nothing."""
    stored = stored_version(session)
    if stored == schema_version():
        return
    if stored:
        for migration in MIGRATIONS[stored - 1 :]:
            migration(session)
    else:
        for table in TABLES.values():
            session.create(table)
    session.execute(_CURRENT)
    session.execute("DELETE FROM phenorisk_schema")
    session.execute("INSERT INTO phenorisk_schema VALUES ($1)", schema_version())


def repeated_rows(table: Table) -> InputError:
    return InputError(f"The run has more than one {table.name} row for the same ({table.unique}).")
