"""Any database that SQLAlchemy has a dialect for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from phenorisk.errors import InputError
from phenorisk.tables.database_url import shown

BATCH_ROWS = 100_000
# The weakest level that gives each dialect one consistent view, and none that takes read locks on SQL Server.
_CONSISTENT_VIEW = {
    "mssql": "SNAPSHOT",
    "oracle": "SERIALIZABLE",
    "mysql": "REPEATABLE READ",
    "mariadb": "REPEATABLE READ",
}


class SqlAlchemyConnection:
    longest_in_list = 1000  # Oracle's limit

    def __init__(self, url: sa.URL, stack: ExitStack, **engine_options: Any) -> None:
        self.name = shown(url)
        backend = url.get_backend_name()
        if backend == "sqlite" and not Path(url.database or "").is_file():
            raise InputError(f"{self.name} does not exist.")
        try:
            engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, **engine_options)
            self._connection = stack.enter_context(engine.connect())
        except (sa.exc.NoSuchModuleError, ImportError):
            raise InputError(f"No SQLAlchemy driver for {url.drivername} is installed.") from None
        except (ValueError, TypeError, sa.exc.ArgumentError):
            raise InputError(f"{self.name} has an option that its driver does not take.") from None
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise InputError(
                f"Cannot connect to {self.name}: {cause.replace(url.password or chr(0), '***')}"
            ) from None
        with self._reading("the list of tables"):
            if backend in _CONSISTENT_VIEW:
                self._connection.execution_options(isolation_level=_CONSISTENT_VIEW[backend])
            if backend == "sqlite":
                self._connection.exec_driver_sql("BEGIN")  # its driver opens no transaction for a SELECT
            self._inspector = sa.inspect(self._connection)
            self.default_schema = self._inspector.default_schema_name

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            # A driver's message can quote a row.
            kind = type(getattr(error, "orig", error)).__name__
            raise InputError(f"Cannot read {what} ({kind}). The database's own log has the cause.") from None

    def schemas(self) -> Sequence[str]:
        with self._reading(f"the schemas of {self.name}"):
            return self._inspector.get_schema_names()

    def tables(self, schema: str | None) -> Sequence[str]:
        with self._reading(f"the list of tables in {self.name}"):
            names = self._inspector.get_table_names(schema) + self._inspector.get_view_names(schema)
            with suppress(NotImplementedError):
                names += self._inspector.get_materialized_view_names(schema)
            return names

    def columns(self, schema: str | None, table: str) -> Mapping[str, TypeEngine[Any]]:
        with self._reading(f"the columns of {table} in {self.name}"):
            return {column["name"]: column["type"] for column in self._inspector.get_columns(table, schema)}

    def stream(self, query: sa.Select[Any], place: str) -> Iterator[pa.RecordBatch]:
        # Values come as the driver gives them: SQLAlchemy's own conversions quote a value that they refuse.
        untyped = query.with_only_columns(
            *(sa.type_coerce(c, sa.types.NullType()) for c in query.selected_columns)
        )
        with self._reading(place):
            result = self._connection.execute(untyped, execution_options={"yield_per": BATCH_ROWS})
            for rows in result.partitions():
                yield pa.record_batch(list(map(_array, zip(*rows, strict=True))), names=list(result.keys()))


def _array(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # SQLite lets one column hold several types
        return pa.array([None if value is None else str(value) for value in values], pa.string())
