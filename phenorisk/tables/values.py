"""Ids, numbers and text from a column of any type. No message quotes a value: it is patient data."""

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError

# How R, SQL clients and pandas write a missing value. In a column of text these are words.
NULL_SPELLINGS = pa.array(["", "na", "n/a", "null", "none", "nan", "nat", "\\n"])


def text(column: pa.Array) -> pa.Array:
    return column.cast(pa.string())


def without_null_spellings(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(column), NULL_SPELLINGS), None, column)


def integers(column: pa.Array, place: str) -> pa.Array:
    """Exact 64-bit integers, never rounded through a float."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        exact_below = 2 ** (53 if column.type == pa.float64() else 24)
        if (pc.max(pc.abs(column)).as_py() or 0) >= exact_below:
            raise InputError(f"{place} holds ids as floating-point numbers, which have lost digits.")
    try:
        return column.cast(pa.int64())
    except pa.ArrowException:
        pass
    try:
        spelled = without_null_spellings(text(column))
        return pc.replace_substring_regex(spelled, r"[.,]0{1,2}$|\.0{4,}$", "").cast(pa.int64())
    except pa.ArrowException:
        raise InputError(
            f"{place} holds a value that is not a 64-bit whole number. If a spreadsheet has rewritten "
            "long ids (as 1.2E+18), export the table again."
        ) from None


def numbers(column: pa.Array) -> pa.Array:
    """Lab values. What is no plain number (`<5`, `positive`, or `1,234`, which reads two ways) is null."""
    try:
        return column.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        spelled = pc.replace_substring_regex(text(column), r",(\d{1,2}|\d{4,})$", r".\1")
        plain = pc.match_substring_regex(spelled, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return pc.if_else(plain, spelled, None).cast(pa.float64())
