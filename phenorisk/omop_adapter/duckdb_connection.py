"""A DuckDB file, opened read-only with its own client."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import TypeEngine

from phenorisk.errors import InputError
from phenorisk.omop_adapter.database import as_text
from phenorisk.tables import embedded
from phenorisk.tables.delimited import opened

BATCH_ROWS = 2**19
_TYPES: dict[str, TypeEngine[Any]] = {
    "INTEGER": sa.Integer(),
    "BIGINT": sa.BigInteger(),
    "VARCHAR": sa.String(),
}


def embedded_duckdb(scratch: Path) -> duckdb.DuckDBPyConnection:
    """What does not fit in memory goes to the private scratch folder."""
    return embedded.connect(config={"memory_limit": "1GB", "temp_directory": tempfile.mkdtemp(dir=scratch)})


class DuckDbConnection:
    default_schema: str | None = "main"
    longest_in_list = 1000

    def __init__(self, path: Path, stack: ExitStack, scratch: Path) -> None:
        self.name = str(path)
        if path.suffix.lower() == ".gz":
            with opened(path) as packed, (scratch / "source.duckdb").open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            path = scratch / "source.duckdb"
            stack.callback(path.unlink)
        self._connection = stack.enter_context(embedded_duckdb(scratch))
        try:
            quoted = duckdb.ConstantExpression(str(path.resolve()))
            self._connection.execute(
                f"ATTACH {quoted} AS omop_source (TYPE duckdb, READ_ONLY); USE omop_source"
            )
            self._catalogue = self._connection.execute(
                "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns "
                "WHERE table_catalog = 'omop_source' ORDER BY ordinal_position"
            ).fetchall()
        except duckdb.Error as error:
            raise InputError(f"Cannot open {self.name}: {str(error).splitlines()[0]}") from None

    def schemas(self) -> Sequence[str]:
        return sorted({schema for schema, *_ in self._catalogue})

    def tables(self, schema: str | None) -> Sequence[str]:
        return [table for within, table, *_ in self._catalogue if within == schema]

    def columns(self, schema: str | None, table: str) -> Mapping[str, TypeEngine[Any]]:
        return {
            name: _TYPES.get(kind, sa.types.NullType())
            for *within, name, kind in self._catalogue
            if within == [schema, table]
        }

    def stream(self, query: sa.Select[Any], place: str) -> Iterator[pa.RecordBatch]:
        try:
            sql = as_text(query, postgresql.dialect(paramstyle="named"))  # type: ignore[no-untyped-call]
            yield from self._connection.sql(sql).to_arrow_reader(BATCH_ROWS)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            # DuckDB's message can quote a row.
            raise InputError(f"Cannot read {place} ({type(error).__name__}).") from None
