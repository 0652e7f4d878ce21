"""PostgreSQL: psycopg for the catalogue, and binary COPY straight into Arrow for the rows."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

import adbc_driver_postgresql.dbapi
import psycopg
import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_manager import Error as AdbcError
from sqlalchemy.dialects import postgresql

from phenorisk.errors import InputError
from phenorisk.omop_adapter.database import as_text
from phenorisk.omop_adapter.sqlalchemy_connection import SqlAlchemyConnection
from phenorisk.tables.database_url import conninfo


class PostgresConnection(SqlAlchemyConnection):
    longest_in_list = 1_000_000

    def __init__(self, url: sa.URL, stack: ExitStack) -> None:
        # In autocommit, the catalogue connection is never left idle in a transaction.
        super().__init__(
            url, stack, creator=lambda: psycopg.connect(conninfo(url)), isolation_level="AUTOCOMMIT"
        )
        try:
            bulk = adbc_driver_postgresql.dbapi.connect(conninfo(url), autocommit=True)
            stack.callback(bulk.close)
            self._cursor = bulk.cursor()
            stack.callback(self._cursor.close)
            self._cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        except AdbcError as error:
            raise InputError(f"Cannot connect to {self.name}: {' '.join(str(error).split())}") from None

    def stream(self, query: sa.Select[Any], place: str) -> Iterator[pa.RecordBatch]:
        query = query.with_only_columns(*map(_readable, query.selected_columns))
        try:
            self._cursor.execute(as_text(query, postgresql.dialect(paramstyle="named")))  # type: ignore[no-untyped-call]
            yield from self._cursor.fetch_record_batch()
        except (AdbcError, OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {place}: {_cause(error)}.") from None


def _readable(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Arrow would get a zoned timestamp in UTC, and a uuid or citext as bytes."""
    if isinstance(column.type, sa.DateTime):
        return sa.cast(column, sa.Date)
    plain = (sa.Integer, sa.Float, sa.Date, sa.VARCHAR, sa.TEXT)
    if isinstance(column.type, plain) and not isinstance(column.type, postgresql.CITEXT):
        return column
    return sa.cast(column, sa.Text)


def _cause(error: Exception) -> str:
    """The server's message can quote a row, so only the kind of error is shown."""
    with suppress(KeyError):
        kind = psycopg.errors.lookup(getattr(error, "sqlstate", None) or "")
        if kind is psycopg.errors.InsufficientPrivilege:
            return "permission denied. Grant USAGE on the schema and SELECT on the table"
        return f"{kind.__name__} (SQLSTATE {kind.sqlstate})"
    return "the query or its connection failed. The server's log has the cause"
