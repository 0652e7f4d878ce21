"""PERSON and DEATH."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.omop_adapter.reader import Cdm, Kind
from phenorisk.omop_adapter.source import Only
from phenorisk.omop_adapter.source_ids import linked_ids
from phenorisk.records.layout import PEOPLE, Note, Sex

_SEX_CONCEPTS = {8507: Sex.MALE, 8532: Sex.FEMALE}
_SEX_WORDS = {"m": Sex.MALE, "male": Sex.MALE, "f": Sex.FEMALE, "female": Sex.FEMALE}
_RACES = {
    8657: "American Indian or Alaska Native",
    8515: "Asian",
    8516: "Black or African American",
    8557: "Native Hawaiian or Other Pacific Islander",
    8527: "White",
}
_ETHNICITIES = {38003563: "Hispanic or Latino", 38003564: "Not Hispanic or Latino"}
_BIRTH_PARTS = ("year_of_birth", "month_of_birth", "day_of_birth")


def read_people(cdm: Cdm, only: Only | None) -> tuple[pa.Table, list[Note]]:
    rows, link_table = _person_rows(cdm, only), cdm.options.source_id_table
    deaths, notes = _deaths(cdm, only)
    death_row = pc.index_in(rows["person_id"], deaths["person_id"])
    people = pa.table(
        [
            rows["person_id"],
            pc.coalesce(
                _translated(rows["gender_concept_id"], _SEX_CONCEPTS),
                _translated(pc.ascii_lower(rows["gender_source_value"]), _SEX_WORDS),
                int(Sex.UNKNOWN),
            ),
            _birth_dates(rows),
            pc.coalesce(deaths["death_date_min"].take(death_row), rows["death_datetime"]),
            _named(rows["race_concept_id"], _RACES),
            _named(rows["ethnicity_concept_id"], _ETHNICITIES),
            linked_ids(cdm, link_table.lower(), rows["person_id"], only)
            if link_table
            else rows[cdm.options.source_id_column.lower()],
        ],
        PEOPLE.names,
    ).cast(PEOPLE)
    year_only = pc.and_(rows["month_of_birth"].is_null(), rows["birth_datetime"].is_null())
    no_birth = people["birth_date"].is_null()
    no_death_date = pc.less(people["death_date"], people["birth_date"]).fill_null(False)
    no_death_date = pc.or_(no_death_date, pc.and_(death_row.is_valid(), people["death_date"].is_null()))
    no_id = people["person_id"].is_null()
    counted = {
        "only a year of birth: taken as 1 January": pc.and_not(year_only, no_birth),
        "left out: no year of birth": no_birth,
        "left out: dead, with no possible date of death": no_death_date,
        "left out: no person_id": no_id,
    }
    notes += [Note("person", rule, pc.sum(rows).as_py() or 0) for rule, rows in counted.items()]
    kept = people.filter(pc.invert(pc.or_(pc.or_(no_birth, no_death_date), no_id)))
    distinct = _without_repeats(kept, cdm)
    return distinct, [*notes, Note("person", "repeated row: counted once", len(kept) - len(distinct))]


def _person_rows(cdm: Cdm, only: Only | None) -> pa.Table:
    source_id = cdm.options.source_id_column.lower()
    ids = ("person_id", "gender_concept_id", "race_concept_id", "ethnicity_concept_id", *_BIRTH_PARTS)
    columns: dict[str, Kind] = dict.fromkeys(ids, "id")
    columns |= {"gender_source_value": "text", "birth_datetime": "date", "death_datetime": "date"}
    columns.setdefault(source_id, "text")
    required = [
        ["person_id"],
        ["year_of_birth", "birth_datetime"],
        ["gender_concept_id", "gender_source_value"],
    ]
    if source_id != "person_source_value" and not cdm.options.source_id_table:
        required.append([source_id])
    return cdm.read_all("person", columns, required, only)


def _deaths(cdm: Cdm, only: Only | None) -> tuple[pa.Table, list[Note]]:
    rows = cdm.read_all(
        "death",
        {"person_id": "id", "death_date": "date", "death_datetime": "date"},
        [["person_id"], ["death_date", "death_datetime"]],
        only,
    )
    dated = pa.table([rows["person_id"], pc.coalesce(*rows.columns[1:])], ["person_id", "death_date"])
    earliest = dated.group_by("person_id").aggregate([("death_date", "min")])
    return earliest, [
        Note("death", "further row for one person: the earliest date counts", len(rows) - len(earliest))
    ]


def _birth_dates(rows: pa.Table) -> pa.Array:
    """A missing or impossible month or day is the first."""
    stamp = rows["birth_datetime"]
    same_year = pc.equal(pc.year(stamp), rows["year_of_birth"]).fill_null(True)
    stamp = pc.if_else(same_year, stamp, None)
    year, month, day = (
        pc.coalesce(rows[name], part(stamp), 0).to_numpy()
        for name, part in zip(_BIRTH_PARTS, (pc.year, pc.month, pc.day), strict=True)
    )
    known = (year >= 1800) & (year < 2500)
    months = (
        np.where(known, year - 1970, 0) * 12 + np.where((month >= 1) & (month <= 12), month - 1, 0)
    ).astype("M8[M]")
    days = months.astype("M8[D]") + np.clip(day - 1, 0, 31)
    return pa.array(np.where(days.astype("M8[M]") == months, days, months.astype("M8[D]")), mask=~known)


def _translated(
    column: pa.ChunkedArray, meanings: dict[int, Sex] | dict[str, Sex] | dict[int, str]
) -> pa.ChunkedArray:
    return pa.array(list(meanings.values())).take(pc.index_in(column, pa.array(list(meanings))))


def _named(concepts: pa.ChunkedArray, names: dict[int, str]) -> pa.ChunkedArray:
    other = pc.if_else(pc.equal(concepts, 0), None, "Other")
    return pc.coalesce(_translated(concepts, names), other)


def _without_repeats(people: pa.Table, cdm: Cdm) -> pa.Table:
    count = pc.count_distinct(people["person_id"]).as_py()
    if count == len(people):
        return people
    distinct = people.group_by(people.column_names).aggregate([])
    if count < len(distinct):
        raise InputError(
            f"{cdm.source.place('person')} has {len(distinct) - count:,} rows that give another person's "
            "person_id to someone else. Their records cannot be told apart: correct the table."
        )
    return distinct
