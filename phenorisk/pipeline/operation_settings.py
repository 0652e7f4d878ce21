"""Settings of the gates, of write-back and of outreach. They are part of `Settings`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_settings import NoDecode

from phenorisk.pipeline.list_settings import one_or_several
from phenorisk.quality.rules import RULES


def _known_checks(thresholds: dict[str, float]) -> dict[str, float]:
    if unknown := sorted(thresholds.keys() - RULES.keys()):
        raise ValueError(f"there is no check {unknown[0]}; there are {', '.join(RULES)}")
    return thresholds


Thresholds = Annotated[dict[str, Annotated[float, Field(ge=0)]], AfterValidator(_known_checks)]
CohortIds = Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], NoDecode, BeforeValidator(one_or_several)]


class OperationSettings(BaseModel):
    warn_above: Thresholds = Field(
        {},
        description="By data-quality check, the value above which it warns. inf turns that off.",
        examples=[{"unmapped": 0.2}],
    )
    fail_above: Thresholds = Field(
        {},
        description="By data-quality check, the value above which it stops the run. inf turns that off.",
        examples=[{"stale_days": 7}],
    )
    gate_min_size: int = Field(
        200,
        ge=0,
        description="With fewer people or events behind it, a check only warns, unless fail_above names it.",
        examples=[200],
    )
    accept_drift: bool = Field(
        False, description="Drift from the last run only warns. Meant for one run.", examples=[True]
    )

    scorecard: Literal["new", "promoted"] = Field(
        "new",
        description="new builds each scorecard; promoted applies the promoted one, where there is one.",
        examples=["promoted"],
    )
    promote: bool = Field(
        False,
        description="Promote the run's scorecards, except over a validated one if they are not validated.",
        examples=[True],
    )
    no_scores: bool = Field(
        False, description="Store the scorecards and their validation, but no scores.", examples=[True]
    )
    keep_runs: int | None = Field(
        None,
        ge=1,
        description="After a run, delete all but each phenotype's latest so many. Unset, none is deleted.",
        examples=[30],
    )
    write_measurements: bool = Field(
        False, description="Also keep the current percentiles as OMOP MEASUREMENT rows.", examples=[True]
    )
    measurement_schema: str | None = Field(
        None,
        description="A CDM in the results' PostgreSQL database whose MEASUREMENT table gets those rows. "
        "Default: a table in the results schema.",
        examples=["cdm"],
    )
    lease_hours: float = Field(
        24,
        gt=0,
        le=10_000,
        description="How long an Airflow run's work folder may lie idle before it counts as abandoned.",
        examples=[24],
    )
    dags: Path = Field(Path("dags"), description="The DAG folder of `phenorisk airflow`.", examples=["dags"])
    airflow_port: int = Field(
        8080, ge=1, le=65535, description="The port of `phenorisk airflow`.", examples=[8080]
    )
    refresh_tolerance: float = Field(
        0.01,
        ge=0,
        description="How much lower refreshed embeddings may evaluate and still count as no worse.",
        examples=[0.01],
    )

    min_age: int | None = Field(
        None, ge=0, le=150, description="Give no row to anyone younger at the index date.", examples=[18]
    )
    max_age: int | None = Field(
        None, ge=0, le=150, description="Give no row to anyone older at the index date.", examples=[85]
    )
    include_cohort: CohortIds = Field(
        [], description="Give rows only to people in one of these OMOP cohorts.", examples=[[12]]
    )
    exclude_cohort: CohortIds = Field(
        [], description="Give no row to people in any of these OMOP cohorts.", examples=[[40, 41]]
    )
    top: int = Field(100, ge=1, le=1_000_000, description="People on a worklist.", examples=[100])
