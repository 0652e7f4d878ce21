"""The tables and columns of the CDM that we read, in versions 5.2 to 6.0."""

from dataclasses import dataclass

from phenorisk.vocabularies.codes import Domain


@dataclass(frozen=True)
class EventTable:
    name: str
    domain: Domain
    prefix: str
    date: str


VISITS = EventTable("visit_occurrence", Domain.VISIT, "visit", "visit_start_date")
CONDITIONS = EventTable("condition_occurrence", Domain.DIAGNOSIS, "condition", "condition_start_date")
EVENT_TABLES = (
    CONDITIONS,
    EventTable("drug_exposure", Domain.DRUG, "drug", "drug_exposure_start_date"),
    EventTable("measurement", Domain.LAB, "measurement", "measurement_date"),
    EventTable("procedure_occurrence", Domain.PROCEDURE, "procedure", "procedure_date"),
    EventTable("observation", Domain.OBSERVATION, "observation", "observation_date"),
    VISITS,
)

VOCABULARY_TABLES = {
    "concept": "concept_id",
    "concept_relationship": "concept_id_1",
    "concept_ancestor": "ancestor_concept_id",
}
# A column by which each table's header is recognised.
KEY_COLUMN = (
    VOCABULARY_TABLES
    | {"cohort": "subject_id"}
    | dict.fromkeys(
        ("person", "death", "observation_period", *(table.name for table in EVENT_TABLES)), "person_id"
    )
)


def key_column(table: str) -> str:
    """A site's own table is about people."""
    return KEY_COLUMN.get(table, "person_id")
