"""COHORT: people whom the site has picked out by rules of its own."""

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.omop_adapter.reader import Cdm, Kind
from phenorisk.omop_adapter.source import Only

_COLUMNS: dict[str, Kind] = {"cohort_definition_id": "id", "subject_id": "id", "cohort_start_date": "date"}


def read_cohort(cdm: Cdm, cohort_id: int) -> pa.Table:
    place = cdm.source.place("cohort")
    if not cdm.has("cohort"):
        raise InputError(f"The table {place} is missing. If it is in another schema, set cohort_schema.")
    only = Only("cohort_definition_id", [cohort_id])
    rows = cdm.read_all("cohort", _COLUMNS, [[name] for name in _COLUMNS], only)
    if not len(rows):
        raise InputError(f"{place} has no rows of cohort {cohort_id}. Generate the cohort, or check its id.")
    if incomplete := len(rows) - len(rows.drop_null()):
        raise InputError(
            f"{place} has {incomplete:,} rows of cohort {cohort_id} with no subject or start date."
        )
    return rows
