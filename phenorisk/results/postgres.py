"""Results on PostgreSQL: one transaction for a run, and one partition of each large table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.csv
import sqlalchemy
from psycopg.sql import Literal

from phenorisk.errors import InputError
from phenorisk.results.layout import SQL_TYPES, create_table_sql, identifier, repeated_rows, stored_version
from phenorisk.results.tables import Table
from phenorisk.tables.database_url import conninfo, shown

# Byte order builds indexes faster than a locale's, and sorts as DuckDB does.
_TYPES = SQL_TYPES | {pa.string(): 'text COLLATE "C"'}
_ARROW_TYPES = {psycopg.postgres.types[name].oid: type_ for type_, name in SQL_TYPES.items()}
# Small enough that the server parses one piece while we write the next.
_COPY_ROWS = 4096
_LONGEST_WAIT_FOR_READERS = "3s"

_OBSTACLE = """
SELECT CASE
    WHEN current_setting('transaction_read_only')::boolean THEN 'the connection is read-only'
    WHEN n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
        THEN 'it does not exist, and this role may not create it'
    WHEN NOT (has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'))
        THEN 'this role lacks CREATE or USAGE on it'
    WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN 'its tables belong to another role'
END
FROM (SELECT) AS one
LEFT JOIN pg_namespace n ON n.nspname = $1
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'phenorisk_score'
"""


@dataclass(frozen=True)
class PostgresSession:
    connection: psycopg.Connection[tuple[Any, ...]]
    schema_name: str

    @property
    def schema(self) -> str:
        return identifier(self.schema_name)

    def execute(self, sql: str, *parameters: object) -> pa.Table:
        # Binary results also rule out a second statement in the text.
        cursor = self.connection.execute(sql.encode(), parameters, binary=True)
        columns = cursor.description or []
        rows = cursor.fetchall() if columns else []
        arrays = [
            pa.array([row[place] for row in rows], _ARROW_TYPES.get(column.type_code))
            for place, column in enumerate(columns)
        ]
        return pa.table(arrays, names=[column.name for column in columns])

    def table_names(self) -> list[str]:
        found = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = $1", self.schema_name)
        return list(found[0].to_pylist())

    def create(self, table: Table) -> None:
        if table.partitioned:
            self.execute(f"{create_table_sql(table, _TYPES)} PARTITION BY LIST (run_id)")
        else:
            self.execute(create_table_sql(table, _TYPES))
            self._index(table, table.name)

    def load(self, table: Table, chunks: Iterator[pa.Table], run_id: str, run_number: int) -> None:
        if not table.partitioned:
            self._copy(table.name, table.stored, (_with_run(table, chunk, run_id) for chunk in chunks))
            return
        partition, run = f"{table.name}_{run_number}", Literal(run_id).as_string(self.connection)
        # The default saves sending the run with each row, and the check saves ATTACH a scan.
        self.execute(f"CREATE TABLE {partition} (LIKE {table.name}, CHECK (run_id = {run}))")
        self.execute(f"ALTER TABLE {partition} ALTER run_id SET DEFAULT {run}")
        self._copy(partition, table.given, chunks, freeze=True)
        if table.unique:
            try:
                self.execute(f"CREATE UNIQUE INDEX ON {partition} ({table.unique})")
            except psycopg.errors.UniqueViolation:
                raise repeated_rows(table) from None
        self._index(table, partition)
        self.execute(f"ANALYZE {partition}")
        # Unlike CREATE TABLE ... PARTITION OF, this takes no lock that a reader waits for.
        self.execute(f"ALTER TABLE {table.name} ATTACH PARTITION {partition} FOR VALUES IN ({run})")

    def remove(self, table: Table, run_id: str, run_number: int) -> None:
        if table.partitioned:
            # Dropping a partition waits for open readers, and new readers queue behind it meanwhile.
            self.execute(f"SET LOCAL lock_timeout = '{_LONGEST_WAIT_FOR_READERS}'")
            self.execute(f"DROP TABLE IF EXISTS {table.name}_{run_number}")
        else:
            self.execute(f"DELETE FROM {table.name} WHERE run_id = $1", run_id)

    def _index(self, table: Table, name: str) -> None:
        for columns in table.indexes:
            self.execute(f"CREATE INDEX ON {name} ({columns})")

    def _copy(self, name: str, schema: pa.Schema, chunks: Iterator[pa.Table], freeze: bool = False) -> None:
        columns = ", ".join(map(identifier, schema.names))
        statement = f"COPY {name} ({columns}) FROM STDIN (FORMAT csv, FREEZE {freeze})"
        options = pyarrow.csv.WriteOptions(include_header=False)
        with self.connection.cursor().copy(statement.encode()) as copy:
            for chunk in chunks:
                for batch in chunk.to_batches(_COPY_ROWS):
                    text = pa.BufferOutputStream()
                    pyarrow.csv.write_csv(batch, text, options)
                    copy.write(memoryview(text.getvalue()))


def _with_run(table: Table, chunk: pa.Table, run_id: str) -> pa.Table:
    return chunk.add_column(0, "run_id", pa.repeat(run_id, len(chunk))) if table.per_run else chunk


def check(url: sqlalchemy.URL, schema: str) -> None:
    with _session(url, schema) as session:
        _check_rights(session, url)
        stored_version(session)


@contextmanager
def reading(url: sqlalchemy.URL, schema: str) -> Iterator[PostgresSession]:
    with _session(url, schema, "ISOLATION LEVEL REPEATABLE READ, READ ONLY") as session:
        yield session


@contextmanager
def writing(url: sqlalchemy.URL, schema: str) -> Iterator[PostgresSession]:
    with _session(url, schema) as session:
        session.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))", f"phenorisk {schema}")
        _check_rights(session, url)
        # IF NOT EXISTS would ask for a right on the database even when the schema is there.
        if not session.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
            session.execute(f"CREATE SCHEMA {session.schema}")
        yield session
        # Autovacuum ignores tables this small, and the plans of the view depend on their sizes.
        session.execute("ANALYZE phenorisk_run, phenorisk_run_scorecard, phenorisk_scorecard (scorecard_id)")


def _check_rights(session: PostgresSession, url: sqlalchemy.URL) -> None:
    if obstacle := session.execute(_OBSTACLE, session.schema_name)[0][0].as_py():
        raise InputError(
            f"Cannot write results to the schema {session.schema} of {shown(url)}: {obstacle}. "
            "Connect to the primary server as a role that owns the schema, or choose another place."
        )


@contextmanager
def _session(
    url: sqlalchemy.URL, schema: str, mode: str = "ISOLATION LEVEL READ COMMITTED"
) -> Iterator[PostgresSession]:
    """One transaction. The default mode lets a writer that waited for the lock see the run before it."""
    try:
        with psycopg.connect(
            conninfo(url), cursor_factory=psycopg.RawCursor, client_encoding="utf8", prepare_threshold=None
        ) as connection:
            session = PostgresSession(connection, schema)
            session.execute(f"SET TRANSACTION {mode}")
            session.execute(f"SET LOCAL search_path TO {session.schema}")
            yield session
    except psycopg.Error as error:
        raise InputError(f"Cannot use the results at {shown(url)}: {_cause(error)}") from None


def _cause(error: psycopg.Error) -> str:
    """An error's detail and context quote rows, and so does the message of an error about a value."""
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return "another session holds its tables, perhaps in a transaction that it has left open"
    if isinstance(error, psycopg.DataError):
        return f"a value was refused ({type(error).__name__})"
    return error.diag.message_primary or str(error).partition("\n")[0]
