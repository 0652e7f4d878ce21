"""`run`: from a source to published scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.parallel import in_parallel
from phenorisk.pipeline import rows, shards, validation_rows
from phenorisk.pipeline.build import build
from phenorisk.pipeline.coverage import coverage
from phenorisk.pipeline.destination import destination, without_secrets
from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.knowledge import read_knowledge
from phenorisk.pipeline.report import report_file, write_report
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Population, ScoredPopulation
from phenorisk.pipeline.study import check_study_settings, read_registries
from phenorisk.pipeline.summary import RunSummary, summarise
from phenorisk.pipeline.validate import Validation, unvalidated, validate
from phenorisk.records.snapshot import Snapshot
from phenorisk.results.publish import Run, new_run_id, publish
from phenorisk.results.target import check_target
from phenorisk.scoring.lookback import Window
from phenorisk.scoring.scorecard import Packed, pack
from phenorisk.vocabularies.phenotypes import Phenotypes


def run(settings: Settings) -> RunSummary:
    # Whatever can be refused in a moment is refused before the source is read.
    settings.require_source()
    known = Phenotypes(settings.phenotypes, corrected=settings.method != "paper")
    phenotypes = known.select(settings.require("phenotype"))
    knowledge = read_knowledge(settings)
    target = destination(settings)
    check_target(target)
    check_study_settings(settings)
    report = report_file(settings, target)
    with private_folder(settings) as work:
        registries = read_registries(settings, phenotypes, work)
        snapshot = extract(settings, work)
        window = Window(settings.lookback_years, settings.inactive_days)
        population = Population(snapshot, index_date(settings, snapshot), window)
        built = build(settings, population, knowledge, phenotypes, registries, work)
        scored = shards.score(population, built.models, work / "scores")
        validation = (
            unvalidated(scored.scorecards)
            if settings.no_validate
            else validate(built.study, scored.scorecards, keep_cohorts=settings.write_cohorts)
        ).with_fitting(built.fitting)
        scored = replace(scored, scorecards=validation.scorecards)
        packed = list(in_parallel(pack, scored.scorecards))
        checksum, stored = built.site.vectors.checksum, without_secrets(settings)
        record = Run(new_run_id(), population.as_of, settings.method, checksum, stored, __version__)
        terminology = {"phenorisk_terminology": rows.terminology_rows(built.site)}
        publish(target, record, _rows(snapshot, scored, packed, validation) | terminology)
        mapped = coverage(snapshot, built.site.features, built.site.terminology, settings.limit)
    models, ids = [card.model for card in scored.scorecards], [card.scorecard_id for card in packed]
    each = list(map(summarise, models, ids, validation.findings.values(), scored.people_by_status.tolist()))
    summary = RunSummary(
        record.run_id,
        record.as_of,
        record.method,
        str(target),
        report,
        validation.landmark,
        each,
        built.withheld,
        mapped,
    )
    if report:
        write_report(report, settings, record, summary, models, validation.findings, built.site.uses)
    return summary


def index_date(settings: Settings, snapshot: Snapshot) -> date | None:
    if settings.as_of == "last-record":
        return None
    end = snapshot.manifest.events_end
    latest = max(date.today(), snapshot.manifest.last_event or date.min) + timedelta(days=1)
    if settings.as_of and settings.as_of > latest:
        # Its scores would stay current, in place of every later run's, until that day came.
        raise InputError(
            f"Nobody to score at {settings.as_of}: that is after today and after the last event."
        )
    return settings.as_of or min(date.today(), end + timedelta(days=1) if end else date.max)


def _rows(
    snapshot: Snapshot, scored: ScoredPopulation, packed: Sequence[Packed], validation: Validation
) -> dict[str, Iterable[pa.RecordBatch]]:
    findings = validation.findings
    verdicts = [found.verdict.value for found in findings.values()]
    ids = {phecode: card.scorecard_id for phecode, card in zip(findings, packed, strict=True)}
    return {
        "phenorisk_scorecard": map(rows.scorecard_row, scored.scorecards, packed, verdicts),
        "phenorisk_weight": map(rows.weight_rows, scored.scorecards, packed),
        "phenorisk_person": rows.person_rows(snapshot),
        "phenorisk_score": rows.score_rows(scored),
        "phenorisk_reason": rows.reason_rows(scored),
        "phenorisk_validation": validation_rows.validation_rows(findings, ids),
        "phenorisk_survival": validation_rows.survival_rows(findings),
        "phenorisk_match": validation_rows.cohort_rows(validation.cohorts),
    }
