"""Opening an OMOP source, and reading typed columns from whatever columns it has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.omop_adapter.options import OmopOptions
from phenorisk.omop_adapter.source import Only, Source
from phenorisk.tables import values
from phenorisk.tables.dates import DateColumn
from phenorisk.tables.location import is_url, path_of

Kind = Literal["id", "date", "number", "text"]
_TYPES = {"id": pa.int64(), "date": pa.date32(), "number": pa.float64(), "text": pa.string()}


@contextmanager
def open_cdm(location: str, options: OmopOptions, scratch: Path) -> Iterator["Cdm"]:
    with ExitStack() as stack:
        yield Cdm(_source(location, options, stack, scratch), options, scratch)


def _source(location: str, options: OmopOptions, stack: ExitStack, scratch: Path) -> Source:
    """Each kind of source imports its own libraries, which take a good part of a second."""
    path, is_path = path_of(location), not is_url(location)
    if is_path and not path.exists():
        hidden = "@" in location or "=" in location  # it may be a connection string
        raise InputError(
            f"{'The OMOP source' if hidden else path} is neither a file or folder that exists, "
            "nor a URL like postgresql://user@host/database."
        )
    if is_path and (
        path.is_dir() or not {".duckdb", ".ddb", ".db"} & {s.lower() for s in path.suffixes[-2:]}
    ):
        from phenorisk.omop_adapter.files import Files

        return Files(path, stack, options.source_id_table)

    from phenorisk.omop_adapter.database import Database

    if is_path:
        from phenorisk.omop_adapter.duckdb_connection import DuckDbConnection

        return Database(DuckDbConnection(path, stack, scratch), options)

    from phenorisk.omop_adapter.postgres_connection import PostgresConnection
    from phenorisk.omop_adapter.sqlalchemy_connection import SqlAlchemyConnection
    from phenorisk.tables.database_url import is_postgres, parse_url

    url = parse_url(location)
    return Database((PostgresConnection if is_postgres(url) else SqlAlchemyConnection)(url, stack), options)


def schema_of(columns: Mapping[str, Kind]) -> pa.Schema:
    return pa.schema({name: _TYPES[kind] for name, kind in columns.items()})


@dataclass(frozen=True)
class Cdm:
    source: Source
    options: OmopOptions
    scratch: Path

    def has(self, table: str, column: str | None = None) -> bool:
        columns = self.source.columns(table)
        return columns is not None and (column is None or column in columns)

    def read(
        self,
        table: str,
        columns: Mapping[str, Kind],
        required: Sequence[Sequence[str]],
        only: Only | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """An absent table has no rows and an absent column is null, but one of each `required` must exist."""
        existing = self.source.columns(table)
        if not existing:
            return
        place = self.source.place(table)
        for alternatives in required:
            if set(alternatives).isdisjoint(existing):
                raise InputError(f"The column {' or '.join(alternatives)} is missing from {place}.")
        present = [name for name in columns if name in existing]
        convert = {name: self._converter(columns[name], f"The column {name} of {place}") for name in present}
        wanted = only and pa.array(list(only.values), _TYPES[columns[only.column]])
        for batch in self.source.read(table, present, only):
            typed: dict[str, pa.Array] = {}
            for name, kind in columns.items():
                # A datetime only stands in for a missing date, and is slow to parse.
                date = typed.get(name.removesuffix("time"))
                if name not in convert or (date is not None and not date.null_count):
                    typed[name] = pa.nulls(len(batch), _TYPES[kind])
                    continue
                try:
                    typed[name] = convert[name](batch[name])
                except pa.ArrowException:
                    raise InputError(f"The column {name} of {place} cannot be read as {kind}.") from None
            batch = pa.record_batch(typed)
            yield batch.filter(pc.is_in(batch[only.column], wanted)) if only else batch

    def read_all(
        self,
        table: str,
        columns: Mapping[str, Kind],
        required: Sequence[Sequence[str]],
        only: Only | None = None,
    ) -> pa.Table:
        return pa.Table.from_batches(self.read(table, columns, required, only), schema_of(columns))

    def _converter(self, kind: Kind, place: str) -> Callable[[pa.Array], pa.Array]:
        if kind == "date":
            return DateColumn(place, self.options.date_order)
        if kind == "id":
            return lambda column: values.integers(column, place)
        return values.numbers if kind == "number" else values.text
