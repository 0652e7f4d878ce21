"""Settings of validation, of learning from the site, and of the report. They are part of `Settings`."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, Field

from phenorisk.pipeline.list_settings import Texts


class ValidationSettings(BaseModel):
    report: Path | None = Field(
        None,
        description="The report's file. Default: phenorisk-report.html, beside any results file.",
        examples=["validation.html"],
    )
    report_note: str = Field(
        "", description="Shown at the top of the report.", examples=["For the clinical governance board"]
    )
    cohort: Texts = Field(
        [],
        description="Take cases from the COHORT table: PHENOTYPE=ID, or just the id for one phenotype.",
        examples=[["ckd=12"]],
    )
    write_cohorts: bool = Field(
        False, description="Write the matched cohorts to COHORT in the results schema."
    )
    two_dates: bool = Field(False, description="A case needs the phenotype's codes on two distinct dates.")
    gap_days: int = Field(180, ge=0, le=3653, description="Days from a case's index date to its diagnosis.")
    controls_per_case: int | None = Field(
        None,
        ge=1,
        le=50,
        description="The most controls for a case. Default: 4, or 1 for paper.",
        examples=[4],
    )
    caliper: float = Field(
        0.2, gt=0, le=10, description="How far a control's log count of codes may be from its case's, in SDs."
    )
    max_cases: int = Field(25_000, ge=100, description="With more cases than this, a random sample is used.")
    landmark: date | None = Field(
        None,
        description="The date of the landmark cohort. Default: the latest with nearly full follow-up.",
        examples=["2019-01-01"],
    )
    horizon_years: int | None = Field(
        None,
        ge=1,
        le=50,
        description="Follow-up of the landmark cohort. Default: half a typical record, from 1 to 5.",
        examples=[3],
    )
    bootstraps: int = Field(10_000, ge=100, le=1_000_000, description="Resamples for survival curves.")
    choose_k: bool = Field(
        False, description="Keep the best number of features up to top_k, and validate on other people."
    )
    held_out_share: float = Field(
        0.4, ge=0.05, le=0.95, description="The share of people that tuned and choose_k leave for validation."
    )
