"""From the settings to the study that fitting and validation share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.omop_adapter.cohorts import read_cohort
from phenorisk.omop_adapter.reader import open_cdm
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Population
from phenorisk.records.layout import NEVER, days
from phenorisk.scoring.validation.design import Design
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype, Phenotypes


def open_study(
    settings: Settings, population: Population, index: CodeIndex, registries: Mapping[str, Dates], work: Path
) -> Study:
    paper = settings.method == "paper"
    design = Design(
        window=population.window,
        paper=paper,
        gap_days=settings.gap_days,
        controls_per_case=settings.controls_per_case or (1 if paper else 4),
        caliper=settings.caliper,
        two_dates=settings.two_dates,
        max_cases=settings.max_cases,
        landmark=settings.landmark,
        horizon_years=settings.horizon_years,
        bootstraps=settings.bootstraps,
        seed=settings.seed,
    )
    return Study(population.snapshot, index, population.as_of, design, registries, work / "study")


def check_study_settings(settings: Settings) -> None:
    if settings.choose_k and settings.method == "tuned":
        raise InputError("--choose-k is for standard and paper: tuned weighs every feature by itself.")
    if settings.no_validate and settings.write_cohorts:
        raise InputError("--write-cohorts needs the cohorts of validation. Leave out --no-validate.")
    if settings.cohort and not settings.omop:
        raise InputError("--cohort reads an OMOP COHORT table, so it needs --omop.")


def read_registries(settings: Settings, phenotypes: Sequence[Phenotype], work: Path) -> dict[str, Dates]:
    """By phenotype id, the entries of the cohorts that the settings name."""
    wanted = dict(_cohort_id(text, settings, phenotypes) for text in settings.cohort)
    if len(wanted) < len(settings.cohort):
        raise InputError("--cohort gives two cohorts for one phenotype.")
    if not wanted:
        return {}
    with open_cdm(settings.require("omop"), settings, work) as cdm:
        entries = {phenotype: read_cohort(cdm, cohort_id) for phenotype, cohort_id in wanted.items()}
    return {
        phenotype: Dates(rows["subject_id"].to_numpy(), days(rows["cohort_start_date"], NEVER))
        for phenotype, rows in entries.items()
    }


def _cohort_id(text: str, settings: Settings, phenotypes: Sequence[Phenotype]) -> tuple[str, int]:
    name, _, number = (part.strip() for part in text.rpartition("="))
    if not number.isdecimal() or len(number) > 18 or (not name and len(phenotypes) > 1):
        raise InputError(f"Write --cohort {text!r} as PHENOTYPE=ID, with a cohort_definition_id: ckd=12.")
    phenotype = Phenotypes(settings.phenotypes).find(name) if name else phenotypes[0]
    if phenotype.id not in {scored.id for scored in phenotypes}:
        raise InputError(f"--cohort names {phenotype}, which is not among the run's phenotypes.")
    return phenotype.id, int(number)
