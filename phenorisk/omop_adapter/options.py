"""Settings of the OMOP reader. They are part of `Settings`."""

from pydantic import BaseModel, Field

from phenorisk.tables.dates import DateOrder


class OmopOptions(BaseModel):
    cdm_schema: str | None = Field(
        None, description="The schema of the CDM. Default: the one that has PERSON.", examples=["cdm"]
    )
    vocabulary_schema: str | None = Field(
        None,
        description="The schema of the vocabulary. Default: the one that has CONCEPT.",
        examples=["vocab"],
    )
    cohort_schema: str | None = Field(
        None, description="The schema of the COHORT table to read. Default: the CDM's.", examples=["atlas"]
    )
    source_id_column: str = Field(
        "person_source_value",
        description="The column of PERSON that is stored with each run as the site's own identifier.",
    )
    source_id_table: str | None = Field(
        None,
        description="A table beside PERSON, with person_id, to take source_id_column from instead.",
        examples=["patient_link"],
    )
    source_vocabularies: dict[str, str] = Field(
        {},
        description="By table, the vocabulary of source values that have no source concept.",
        examples=[{"condition_occurrence": "ICD10CM"}],
    )
    date_order: DateOrder | None = Field(
        None,
        description="How to read 01/02/2024, where no other date in its column shows it.",
        examples=["month-first"],
    )
