"""A CDM in a database, which only ever gets plain SELECTs inside one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from phenorisk.errors import InputError
from phenorisk.omop_adapter.cdm import VOCABULARY_TABLES, key_column
from phenorisk.omop_adapter.options import OmopOptions
from phenorisk.omop_adapter.source import Only
from phenorisk.tables.delimited import column_name, data_rows

Column = sa.ColumnClause[Any]


class Connection(Protocol):
    name: str
    default_schema: str | None
    longest_in_list: int

    def schemas(self) -> Sequence[str]: ...

    def tables(self, schema: str | None) -> Sequence[str]: ...

    def columns(self, schema: str | None, table: str) -> Mapping[str, TypeEngine[Any]]: ...

    def stream(self, query: sa.Select[Any], place: str) -> Iterator[pa.RecordBatch]: ...


class Database:
    def __init__(self, connection: Connection, options: OmopOptions) -> None:
        self._connection, self._options = connection, options
        self._tables = cache(lambda schema: {name.lower(): name for name in connection.tables(schema)})
        self._columns = cache(self._reflect)
        self._cdm = self._schema_with("person", options.cdm_schema, connection.default_schema, "cdm_schema")
        self._vocabulary = self._schema_with(
            "concept", options.vocabulary_schema, self._cdm, "vocabulary_schema"
        )

    def _schema_with(self, table: str, named: str | None, usual: str | None, setting: str) -> str | None:
        name = self._connection.name
        if not named and table in self._tables(usual):
            return usual
        schemas = self._connection.schemas()
        if named:
            schemas = [named] if named in schemas else [s for s in schemas if s.lower() == named.lower()]
        found = [schema for schema in schemas if table in self._tables(schema)]
        if named and not found:
            raise InputError(f"{name} has no table {table} in a schema named {named}. Check {setting}.")
        if len(found) > 1:
            raise InputError(f"{name} has a table {table} in the schemas {', '.join(found)}. Set {setting}.")
        return found[0] if found else usual

    def _schema_of(self, table: str) -> str | None:
        if table == "cohort" and self._options.cohort_schema:
            return self._schema_with(table, self._options.cohort_schema, None, "cohort_schema")
        return self._vocabulary if table in VOCABULARY_TABLES else self._cdm

    def _reflect(self, table: str) -> dict[str, Column] | None:
        schema = self._schema_of(table)
        written = self._tables(schema).get(table)
        if not written:
            return None
        columns = [sa.column(name, kind) for name, kind in self._connection.columns(schema, written).items()]
        sa.table(written, *columns, schema=schema)
        names = [column_name(column.name) for column in columns]
        if key_column(table) not in names:
            # A loader that missed the header leaves it as the first row, under made-up column names.
            batches = list(self._connection.stream(sa.select(*columns).limit(1), self.place(table)))
            first = [
                column_name(str(values[0])) for batch in batches if len(batch) for values in batch.columns
            ]
            names = first if key_column(table) in first else names
        return dict(zip(names, columns, strict=True))

    def place(self, table: str) -> str:
        return f"{'.'.join(filter(None, [self._schema_of(table), table]))} in {self._connection.name}"

    def columns(self, table: str) -> Sequence[str] | None:
        found = self._columns(table)
        return None if found is None else list(found)

    def read(self, table: str, columns: Sequence[str], only: Only | None = None) -> Iterator[pa.RecordBatch]:
        found = self._columns(table) or {}
        query = sa.select(*(found[name] for name in columns))
        if only and 0 < len(only.values) <= self._connection.longest_in_list:
            column = found[only.column]
            kinds = sa.String if isinstance(next(iter(only.values)), str) else (sa.Integer, sa.Numeric)
            if isinstance(column.type, kinds) and not isinstance(column.type, sa.Float):
                query = query.where(column.in_([sa.literal(value) for value in only.values]))
        for batch in self._connection.stream(query, self.place(table)):
            yield data_rows(batch.rename_columns(list(columns)))


def as_text(query: sa.Select[Any], dialect: sa.Dialect) -> str:
    """For clients other than SQLAlchemy's own. The only values in a query are ids and our own constants."""
    return str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
