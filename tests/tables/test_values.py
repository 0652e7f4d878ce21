from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenorisk.errors import InputError
from phenorisk.tables.dates import DateColumn
from phenorisk.tables.delimited import find_header, read_batches
from phenorisk.tables.values import integers, numbers


def test_ids_keep_all_64_bits():
    written = ["9223372036854775807", "-9223372036854775807.0", "NULL", None]
    assert integers(pa.array(written), "x").to_pylist() == [2**63 - 1, -(2**63) + 1, None, None]


@pytest.mark.parametrize(
    "column", [["3.58991E+18"], ["12.5"], ["1.000"], ["9223372036854775808"], ["MRN77"], [3.5e18], [1.5]]
)
def test_an_id_that_may_have_lost_digits_is_refused_without_being_shown(column):
    with pytest.raises(InputError, match="the column") as refused:
        integers(pa.array(column), "the column")
    assert str(column[0]) not in str(refused.value)


def test_lab_values_that_are_no_plain_number_are_null():
    assert numbers(pa.array(["1.5", "1,5", "1,500", "<5", None])).to_pylist() == [1.5, 1.5, None, None, None]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="date_order"):
        DateColumn("x")(pa.array(["01/02/2024"]))
    assert DateColumn("x", "day-first")(pa.array(["01/02/2024"])).to_pylist() == [date(2024, 2, 1)]
    column = DateColumn("x")
    column(pa.array(["01/13/2024"]))
    assert column(pa.array(["01/02/2024"])).to_pylist() == [date(2024, 1, 2)]
    with pytest.raises(InputError, match="read month-first"):
        column(pa.array(["13/01/2024"]))


@pytest.mark.parametrize("written", ["1/2/24", "2024-02-30", "45123", "soon"])
def test_what_is_no_date_is_refused_without_being_shown(written):
    with pytest.raises(InputError, match="YYYY-MM-DD") as refused:
        DateColumn("x")(pa.array([written]))
    assert written not in str(refused.value)


def test_a_zoned_timestamp_keeps_its_local_date():
    stamp = pa.array(["2024-01-01T23:30:00-08:00"]).cast(pa.timestamp("s", "America/Los_Angeles"))
    assert DateColumn("x")(stamp).to_pylist() == [date(2024, 1, 1)]


# Arrow reports, and goes on to refuse, a row that is both ragged and not UTF-8.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@given(
    st.lists(st.sampled_from([b"a", b"b", b",", b'"', b"\n", b"\r", b"\t", b";", b" ", b"\xff", b"\0", b"1"]))
)
def test_any_file_gives_rows_or_our_own_error(tmp_path, pieces):
    file = tmp_path / "t.csv"
    file.write_bytes(b"a,b\n" + b"".join(pieces))
    try:
        batches = list(read_batches(file, find_header(file, ["a"]), ["a", "b"]))
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert all(row["a"] or row["b"] for batch in batches for row in batch.to_pylist())


def rows_of(file, content):
    file.write_text(content)
    return [
        tuple(row.values())
        for b in read_batches(file, find_header(file, ["a"]), ["a"])
        for row in b.to_pylist()
    ]


def test_a_stray_quote_never_hides_rows(tmp_path):
    assert rows_of(tmp_path / "t", 'a\tb\n1\t"x\n2\ty\n"3"\t"z\n') == [("1",), ("2",), ("3",)]
    assert rows_of(tmp_path / "t", 'a,b\n1,"two\nlines"\n2,5" tall\n') == [("1",), ("2",)]
    with pytest.raises(InputError, match="unclosed quote"):
        rows_of(tmp_path / "t", 'a,b\n1,"x\n2,y\n')
