"""CSV and TSV files, with any usual separator, a title above the header, or empty rows."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import IO
from zipfile import BadZipFile
from zipfile import Path as ZipPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phenorisk.errors import InputError

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 30
MAX_ROW_BYTES = 16 * 2**20

File = Path | ZipPath


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line: int
    quoted: bool


def column_name(written: str) -> str:
    """`Person ID` is person_id, and so is the `date(person_id, ...)` that some SQL exports leave."""
    name = written.strip().lower()
    if call := re.fullmatch(r"\w+\((\w+).*\)", name):
        return call[1]
    return re.sub(r"[\s-]+", "_", name)


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    try:
        with file.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if file.name.lower().endswith(".gz") else raw  # type: ignore[misc]
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"Cannot read {file}: {cause}.") from None


def find_header(file: File, any_of: Collection[str]) -> Header | None:
    """The first line that names one of the columns; None for a file with nothing in it."""
    with opened(file) as stream:
        start = stream.read(2**20).decode("utf-8-sig", errors="replace")
    if not start.strip():
        return None
    for number, line in enumerate(islice(io.StringIO(start, newline=None), HEADER_WITHIN_LINES), 1):
        if len(line) > csv.field_size_limit():
            break
        splits = {separator: next(csv.reader([line], delimiter=separator)) for separator in SEPARATORS}
        separator = max(splits, key=lambda candidate: len(splits[candidate]))
        names = tuple(map(column_name, splits[separator]))
        if not set(names).isdisjoint(any_of):
            return Header(names, separator, number, quoted='"' in line)
    raise InputError(
        f"{file} has no header: none of its first {HEADER_WITHIN_LINES} lines names the column "
        f"{' or '.join(any_of)}. Save it as UTF-8 text with a row of column names."
    )


def read_batches(file: File, header: Header, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The columns as trimmed text, in which only the empty string is null."""
    for name in columns:
        if header.names.count(name) > 1:
            raise InputError(f"{file} has two columns named {name}. Remove or rename one.")
    # Athena and most SQL clients quote nothing between tabs, and a value may start with a lone quote.
    literal_quotes = header.separator == "\t" and not header.quoted
    positions = [str(header.names.index(name)) for name in columns]
    last = str(len(header.names) - 1)
    # An unclosed quote in the last column takes in the rows after it, and Arrow sees nothing wrong.
    swallowed_row = rf"\n([^\n]*{re.escape(header.separator)}){{{min(len(header.names) - 1, 100)}}}"
    types = {last: pa.binary()} | dict.fromkeys(positions, pa.string())
    ragged: list[str] = []
    with opened(file) as stream:
        try:
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(header.names)))),
                    skip_rows=header.line - 1,
                    block_size=MAX_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=header.separator,
                    quote_char=False if literal_quotes else '"',
                    newlines_in_values=not literal_quotes,
                    invalid_row_handler=_skip_if_blank(ragged),
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(types),
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            for batch in reader:
                if pc.match_substring_regex(pc.unique(batch[last]), swallowed_row).true_count:
                    raise pa.ArrowInvalid
                values = [_unquoted(batch[at]) if literal_quotes else batch[at] for at in positions]
                yield data_rows(pa.record_batch(values, names=list(columns)))
        except pa.ArrowException as error:
            # Arrow's own message quotes the row.
            if ragged:
                raise InputError(f"{file}: {ragged[0]}. It may be cut short, or badly quoted.") from None
            if "UTF8" in str(error):
                raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
            raise InputError(
                f"{file} has an unclosed quote, a broken row, or a row of over {MAX_ROW_BYTES // 2**20} MB."
            ) from None


def _unquoted(column: pa.Array) -> pa.Array:
    """For a tab-separated file that quotes some values after all."""
    if not pc.starts_with(column, '"').true_count:
        return column
    wrapped = pc.match_substring_regex(column, '^"([^"]|"")*"$')
    return pc.if_else(
        wrapped, pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"'), column
    )


def _skip_if_blank(ragged: list[str]) -> Callable[[pyarrow.csv.InvalidRow], str]:
    def handle(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' "{SEPARATORS}'):
            return "skip"
        ragged.append(
            f"row {row.number} has {row.actual_columns} fields and the header {row.expected_columns}"
        )
        return "error"

    return handle


def data_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Text columns trimmed, without empty rows and without the header wherever it recurs as a row."""
    columns = [_trimmed(column) if _is_text(column) else column for column in batch.columns]
    batch = pa.RecordBatch.from_arrays(columns, names=batch.schema.names)
    keep = reduce(pc.or_, map(pc.is_valid, columns))
    if _is_text(columns[0]):
        name = pc.replace_substring(pc.ascii_lower(columns[0]), " ", "_")
        keep = pc.and_not(keep, pc.equal(name, batch.schema.names[0]).fill_null(False))
    return batch if keep.false_count == 0 else batch.filter(keep)


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _trimmed(column: pa.Array) -> pa.Array:
    column = pc.utf8_trim_whitespace(column)
    empty = pc.equal(column, "")
    return pc.if_else(empty, None, column) if empty.true_count else column


def read_table(file: Path, header: Header, required: Sequence[str], defaults: Mapping[str, str]) -> pa.Table:
    """A whole file, where each required column must be filled and the others have a default."""
    if missing := [name for name in required if name not in header.names]:
        raise InputError(f"{file} has no column {', '.join(missing)}. It needs {', '.join(required)}.")
    columns = [*required, *(name for name in defaults if name in header.names)]
    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    table = pa.Table.from_batches(read_batches(file, header, columns), schema)
    for name in required:
        if table[name].null_count:
            row = pc.index(table[name].is_null(), True).as_py() + 1
            raise InputError(f"{file}: {name} is empty in data row {row}.")
    filled = {
        name: table[name].fill_null(default) if name in columns else pa.repeat(default, table.num_rows)
        for name, default in defaults.items()
    }
    return pa.table({name: table[name] for name in required} | filled)
