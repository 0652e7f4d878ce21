"""A site's own table of which identifier each person has."""

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.omop_adapter.reader import Cdm
from phenorisk.omop_adapter.source import Only


def linked_ids(cdm: Cdm, table: str, people: pa.ChunkedArray, only: Only | None) -> pa.ChunkedArray:
    """For each person_id its identifier, or null where the table has none."""
    column, place = cdm.options.source_id_column.lower(), cdm.source.place(table)
    if column == "person_id":
        raise InputError("With source_id_table, source_id_column names that table's column of identifiers.")
    if not cdm.has(table):
        raise InputError(f"The table {place} is missing. Check source_id_table.")
    rows = cdm.read_all(table, {"person_id": "id", column: "text"}, [["person_id"], [column]], only)
    links = rows.drop_null().group_by(rows.column_names).aggregate([])
    if extra := len(links) - pc.count_distinct(links["person_id"]).as_py():
        raise InputError(
            f"{place} has {extra:,} rows that give a person a second {column}. Keep one for each."
        )
    return links[column].take(pc.index_in(people, links["person_id"]))
