"""Rows as an .xlsx or .csv file that only its owner can read, and in which no text becomes a formula."""

import csv
import io
import tempfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from phenorisk.errors import InputError

Cell = str | float | date | None
_FORMULA_STARTS = ("=", "+", "-", "@")
_WIDEST_PIXELS = 600


def check_spreadsheet(file: Path) -> None:
    if file.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"--out must name a file that ends in .xlsx or .csv, unlike {file}.")


def write_spreadsheet(file: Path, columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    content = _csv([columns, *rows]) if file.suffix.lower() == ".csv" else _xlsx(columns, rows)
    try:
        with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(content)
            draft.chmod(0o600)
            draft.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None


def _csv(rows: Sequence[Sequence[Cell]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: Cell) -> Cell:
    """CSV has no types, so an apostrophe keeps text from being run. A negative id is no formula."""
    if not isinstance(cell, str) or cell.removeprefix("-").isdecimal():
        return cell
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _xlsx(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> bytes:
    from xlsxwriter import Workbook

    content = io.BytesIO()
    # In memory: otherwise the rows pass through the system's temporary folder.
    with Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        sheet, decimals = book.add_worksheet(), book.add_format({"num_format": "0.000"})
        sheet.write_row(0, 0, columns, book.add_format({"bold": True}))
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells):
                write = sheet.write_string if isinstance(cell, str) else sheet.write
                write(row, column, cell, decimals if isinstance(cell, float) else None)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)
        sheet.autofit(_WIDEST_PIXELS)
    return content.getvalue()
