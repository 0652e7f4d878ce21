"""Results in a DuckDB file. An open reader blocks any writer, so a run goes into a copy that replaces it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from filelock import FileLock

from phenorisk.errors import InputError
from phenorisk.results.layout import create_table_sql, identifier, repeated_rows, stored_version
from phenorisk.results.tables import Table
from phenorisk.tables import embedded

# Attaching under our own name keeps `results.x` unambiguous in a file called results.duckdb, and gives
# the file now at the path, where `duckdb.connect(path)` would share an older one that is still open.
_CATALOG = "phenorisk_file"
_CDM_TABLES = [
    "person",
    "observation_period",
    "condition_occurrence",
    "drug_exposure",
    "concept",
    "cdm_source",
]
_WRITER_MEMORY = "1GB"
# The other errors can quote a row's values.
_QUOTABLE = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.ParserException,
    duckdb.PermissionException,
    duckdb.TransactionException,
)


@dataclass(frozen=True)
class DuckDBSession:
    connection: duckdb.DuckDBPyConnection
    schema_name: str

    @property
    def schema(self) -> str:
        return f"{_CATALOG}.{identifier(self.schema_name)}"

    def execute(self, sql: str, *parameters: object) -> pa.Table:
        rows = self.connection.sql(sql, params=parameters)
        return pa.table({}) if rows is None else rows.to_arrow_table()

    def table_names(self) -> list[str]:
        sql = "SELECT table_name FROM duckdb_tables() WHERE lower(schema_name) = lower($1)"
        return list(self.execute(sql, self.schema_name)[0].to_pylist())

    def create(self, table: Table) -> None:
        self.execute(create_table_sql(table))

    def load(self, table: Table, chunks: Iterator[pa.Table], run_id: str, run_number: int) -> None:
        columns, parameters = ("$1, *", [run_id]) if table.per_run else ("*", [])
        for chunk in chunks:
            self.connection.register("chunk", chunk)
            self.execute(f"INSERT INTO {table.name} SELECT {columns} FROM chunk", *parameters)
            self.connection.unregister("chunk")
        # A unique index would have to fit in memory; a grouping can spill.
        repeats = f"SELECT 1 FROM {table.name} WHERE run_id = $1 GROUP BY {table.unique} HAVING count(*) > 1"
        if table.unique and self.execute(f"{repeats} LIMIT 1", run_id):
            raise repeated_rows(table)

    def remove(self, table: Table, run_id: str, run_number: int) -> None:
        self.execute(f"DELETE FROM {table.name} WHERE run_id = $1", run_id)


def check(path: Path, schema: str) -> None:
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write results to {path}: its folder is missing or read-only.")
    if not path.exists():
        return
    with reading(path, schema) as session:
        sql = "SELECT table_name FROM information_schema.tables WHERE list_contains($1, lower(table_name))"
        if session.execute(sql, _CDM_TABLES):
            raise InputError(
                f"{path} holds OMOP tables, and is only read. Give the results a file of their own."
            )
        stored_version(session)
    if path.with_name(f"{path.name}.wal").exists():
        raise InputError(
            f"{path} has changes that another program has not finished saving. "
            "Close that program; if it has crashed, open and close the file with DuckDB."
        )


@contextmanager
def reading(path: Path, schema: str) -> Iterator[DuckDBSession]:
    if not path.exists():
        raise InputError(f"There are no results at {path}: the file does not exist.")
    # No temporary folder: spilled rows would be patient data in the working directory.
    with _explained(path), _attached(path, "READ_ONLY", temp_directory="") as connection:
        session = DuckDBSession(connection, schema)
        if session.table_names():
            session.execute(f"USE {session.schema}")
        session.execute("SET enable_external_access = false")
        yield session


@contextmanager
def writing(path: Path, schema: str) -> Iterator[DuckDBSession]:
    # Before the lock as well, so that a refusal leaves no lock file beside a source database.
    check(path, schema)
    with _explained(path), FileLock(f"{path}.lock"), _private_folder(path) as folder:
        check(path, schema)
        draft = folder / "draft.duckdb"
        if path.exists():
            shutil.copyfile(path, draft)
        spill = str(folder / "spill")
        with _attached(draft, "READ_WRITE", temp_directory=spill, memory_limit=_WRITER_MEMORY) as connection:
            session = DuckDBSession(connection, schema)
            session.execute(f"CREATE SCHEMA IF NOT EXISTS {session.schema}")
            session.execute(f"USE {session.schema}")
            yield session
            session.execute(f"CHECKPOINT {_CATALOG}")
        draft.chmod(0o600)
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(path)


@contextmanager
def _private_folder(path: Path) -> Iterator[Path]:
    """Its name is fixed, so the next run clears away what a killed one left."""
    folder = path.with_name(f".{path.name}.draft")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _attached(path: Path, mode: str, **settings: str) -> Iterator[duckdb.DuckDBPyConnection]:
    with embedded.connect(config=settings) as connection:
        quoted = str(path).replace("'", "''")
        connection.execute(f"ATTACH '{quoted}' AS {_CATALOG} (TYPE duckdb, {mode})")
        yield connection


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise InputError(f"Cannot use the results at {path}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    message = str(error).partition("\n")[0]
    if "Conflicting lock" in message or "file handle conflict" in message:
        return "another connection has the file open for writing. Close it, or open it read-only."
    if isinstance(error, (OSError, *_QUOTABLE)) or "read-only mode" in message:
        return message
    return f"DuckDB refused a value or a statement ({type(error).__name__})"
