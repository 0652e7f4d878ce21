"""A folder or zip of CSV or Parquet tables. Nothing is unpacked to disk."""

import glob
import re
import zipfile
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from phenorisk.errors import InputError
from phenorisk.omop_adapter.cdm import KEY_COLUMN, key_column
from phenorisk.omop_adapter.source import Only
from phenorisk.tables import delimited
from phenorisk.tables.delimited import File, column_name

BATCH_ROWS = 2**19
_TABLE_FILE = re.compile(
    r"(?P<stem>.+?)(?P<kind>(?:\.(?:snappy|zstd|gz))?\.parquet|\.(?:csv|tsv|txt)(?:\.gz)?)"
)
# `cdm.death`, `death_001`, `death_20240101` and `death (1)` are all DEATH.
_AROUND_THE_NAME = re.compile(r"^.*\.(?=[a-z_]{5})|(?:[._](?:part_?)?\(?\d+\)?)+$")
_TABULAR = re.compile(r"\.(csv|tsv|txt|parquet|xlsx?|sas7bdat|json|avro|orc)\b")


class Files:
    def __init__(self, path: Path, stack: ExitStack, own_table: str | None = None) -> None:
        self._path = path
        self._tables = _tables_in(path, stack, own_table and own_table.lower())

    def place(self, table: str) -> str:
        files = self._tables.get(table)
        if not files:
            return f"{table} in {self._path}"
        return str(files[0] if len(files) == 1 else files[0].parent)

    def columns(self, table: str) -> Sequence[str] | None:
        if table not in self._tables:
            return None
        parts = (_column_names(file, table) for file in self._tables[table])
        if names := list(dict.fromkeys(name for part in parts for name in part)):
            return names
        raise InputError(
            f"{self.place(table)} has not even a header, as when an export fails. Export it again, or delete "
            "it if the table has no rows."
        )

    def read(self, table: str, columns: Sequence[str], only: Only | None = None) -> Iterator[pa.RecordBatch]:
        for file in self._tables[table]:
            names = _column_names(file, table)
            if missing := [name for name in columns if names and name not in names]:
                raise InputError(f"{file} has no column {missing[0]}, unlike the other parts of {table}.")
            if _is_parquet(file):
                with _parquet(file) as parquet:
                    written = dict(zip(names, parquet.schema_arrow.names, strict=True))
                    for batch in parquet.iter_batches(
                        BATCH_ROWS, columns=[written[name] for name in columns]
                    ):
                        yield delimited.data_rows(batch.rename_columns(list(columns)))
            elif header := delimited.find_header(file, [key_column(table)]):
                yield from delimited.read_batches(file, header, columns)


def _is_parquet(file: File) -> bool:
    return file.name.lower().endswith(".parquet")


@contextmanager
def _parquet(file: File) -> Iterator[pq.ParquetFile]:
    with delimited.opened(file) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=2**22, pre_buffer=False)
        except pa.ArrowException:
            raise InputError(f"{file} is not a readable Parquet file. It may be cut short.") from None


def _column_names(file: File, table: str) -> Sequence[str]:
    if _is_parquet(file):
        with _parquet(file) as parquet:
            return list(map(column_name, parquet.schema_arrow.names))
    header = delimited.find_header(file, [key_column(table)])
    return header.names if header else ()


def _listing(path: Path, stack: ExitStack) -> dict[PurePosixPath, File]:
    if path.is_dir():
        # Unlike Path.rglob, this follows links to folders.
        names = glob.glob("**/*.*", root_dir=path, recursive=True)  # noqa: PTH207
        return {PurePosixPath(Path(name).as_posix()): path / name for name in names}
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (OSError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not a folder, a readable zip or a .duckdb file. Give the folder that holds the "
            "tables."
        ) from None
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{path} is encrypted. Unpack it, and give the folder.")
    return {
        PurePosixPath(name.replace("\\", "/")): zipfile.Path(archive, name) for name in archive.namelist()
    }


def _tables_in(path: Path, stack: ExitStack, own_table: str | None) -> dict[str, list[File]]:
    listing = {
        name: file
        for name, file in sorted(_listing(path, stack).items(), key=lambda pair: pair[0])
        if not any(part.startswith((".", "_")) for part in name.parts) and file.is_file()
    }
    copies: defaultdict[str, dict[str, list[File]]] = defaultdict(dict)
    for name, file in listing.items():
        if found := _table_of(name, own_table):
            copies[found[0]].setdefault(found[1], []).append(file)
    for table, places in copies.items():
        if len(places) > 1:
            raise InputError(f"{path} holds {table} more than once: {' and '.join(places)}. Keep one.")
    _refuse_lookalikes(path, [name for name in listing if not _table_of(name, own_table)], copies)
    zips = [file for file in listing.values() if isinstance(file, Path) and file.suffix.lower() == ".zip"]
    if not copies and len(zips) > 1:
        raise InputError(f"{path} holds several zips. Give one: {', '.join(file.name for file in zips)}.")
    if not copies and zips:
        return _tables_in(zips[0], stack, own_table)
    return {table: files for table, places in copies.items() for files in places.values()}


def _refuse_lookalikes(path: Path, unread: list[PurePosixPath], found: Container[str]) -> None:
    """A table that went unread would leave the dead alive, or the sick undiagnosed."""
    for name in unread:
        words = "_{}_".format(re.sub(r"[\W_]+", "_", str(name).lower()))
        table = max((table for table in KEY_COLUMN if f"_{table}_" in words), key=len, default="")
        if KEY_COLUMN.get(table) == "person_id" and table not in found and _TABULAR.search(name.name.lower()):
            raise InputError(
                f"{path / name} looks like the table {table}, but is not a CSV or Parquet file of that name. "
                f"Save it as {table}.csv, or move it away."
            )


def _table_of(name: PurePosixPath, own_table: str | None) -> tuple[str, str] | None:
    """The table, and a name for the set of files that make up one copy of it."""
    parts = _TABLE_FILE.fullmatch(name.name.lower())
    if not parts:
        return None
    stem = re.sub(r"[\s-]+", "_", parts["stem"])
    table = _AROUND_THE_NAME.sub("", stem)
    for folder in name.parents:
        # A folder called cohort is as likely to hold a whole extract.
        if (held := column_name(folder.stem)) in KEY_COLUMN and (held != "cohort" or table not in KEY_COLUMN):
            return held, f"{folder}/*{parts['kind']}"
    if table not in KEY_COLUMN and table != own_table:
        return None
    return table, str(name if table == stem else name.parent / f"{table}*{parts['kind']}")
