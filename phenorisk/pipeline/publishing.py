"""The last step: a run's rows go to the results in one transaction; then the report, and pruning."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.parallel import in_parallel
from phenorisk.pipeline import outreach_rows, rows, validation_rows
from phenorisk.pipeline.destination import without_secrets
from phenorisk.pipeline.gates import BothPassed, check_rows, profile_rows
from phenorisk.pipeline.job import Job, Models
from phenorisk.pipeline.report import report_file, write_report
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.summary import RunSummary, summarise
from phenorisk.pipeline.validate import Validation
from phenorisk.results.history import prune
from phenorisk.results.measurements import check_cdm
from phenorisk.results.promotion import PROMOTED
from phenorisk.results.publish import publish
from phenorisk.results.read import query
from phenorisk.results.target import Target, reading
from phenorisk.scoring.scorecard import Packed, pack
from phenorisk.scoring.validation.findings import Findings, Verdict

log = logging.getLogger(__name__)


def check_publishing(settings: Settings, target: Target) -> None:
    report_file(settings, target)
    if not settings.write_measurements:
        return
    if settings.as_of == "last-record":
        raise InputError("write_measurements needs a calendar date: last-record is for research data.")
    if settings.measurement_schema not in (None, target.schema):
        if isinstance(target.location, Path) or not settings.omop:
            raise InputError("measurement_schema needs --omop, and results in the CDM's PostgreSQL database.")
        with reading(target) as session:
            check_cdm(session, settings.require("measurement_schema"), without_secrets(settings))


def publish_run(job: Job) -> RunSummary:
    settings, passed = job.settings, job.take(BothPassed)
    models, validation = job.take(Models), job.take(Validation)
    packed = [*in_parallel(pack, validation.scorecards), *(card.stored for card in models.applied)]
    findings = validation.findings | {
        card.scorecard.model.phenotype.id: Findings(Verdict(card.verdict)) for card in models.applied
    }
    record = job.record(models.all[0].embeddings_checksum)
    publish(job.target, record, _rows(job, packed, findings), promote=settings.promote)
    final, ids = [card.model for card in job.scored.scorecards], [card.scorecard_id for card in packed]
    promoted = query(job.target, f"SELECT phecode FROM ({PROMOTED}) p WHERE run_id = $1", [record.run_id])
    if settings.promote and (refused := len(ids) - len(promoted)):
        log.warning(
            "%d scorecards are not promoted: they are not validated, and the promoted ones are.", refused
        )
    summary = RunSummary(
        run_id=record.run_id,
        as_of=record.as_of,
        method=record.method,
        results=str(job.target),
        # A run that only applies scorecards must not replace the report on their validation.
        report=report_file(settings, job.target) if models.built else None,
        landmark=validation.landmark,
        phenotypes=list(map(summarise, final, ids, findings.values(), passed.people_by_status)),
        withheld=models.withheld,
        coverage=models.coverage,
        checks=passed.checks,
        has_scores=not settings.no_scores,
        promoted=promoted["phecode"].to_pylist(),
        pruned=_prune(job),
    )
    if summary.report:
        built, uses = final[: len(models.built)], job.population.snapshot.clinical_codes
        write_report(summary.report, settings, record, summary, built, findings, uses)
    return summary


def _rows(
    job: Job, packed: Sequence[Packed], findings: Mapping[str, Findings]
) -> dict[str, Iterable[pa.RecordBatch]]:
    scored, passed, built = job.scored, job.take(BothPassed), len(job.take(Models).built)
    ids = {phecode: card.scorecard_id for phecode, card in zip(findings, packed, strict=True)}
    # Applying a scorecard does not judge it again, and this verdict never replaces a stored one.
    verdicts = [
        (found.verdict if place < built else Verdict.NOT_VALIDATED).value
        for place, found in enumerate(findings.values())
    ]
    about_people = {
        "phenorisk_person": outreach_rows.person_rows(job.population, scored),
        "phenorisk_score": rows.score_rows(scored),
        "phenorisk_reason": rows.reason_rows(scored),
        "phenorisk_related": outreach_rows.related_rows(job.population, scored),
    }
    return {
        "phenorisk_scorecard": map(rows.scorecard_row, scored.scorecards, packed, verdicts),
        "phenorisk_weight": map(rows.weight_rows, scored.scorecards, packed),
        "phenorisk_validation": validation_rows.validation_rows(findings, ids),
        "phenorisk_survival": validation_rows.survival_rows(findings),
        "phenorisk_match": validation_rows.cohort_rows(job.take(Validation).cohorts),
        "phenorisk_terminology": [rows.terminology_rows(job.take(Models).terminologies)],
        "phenorisk_check": [check_rows(passed.checks)],
        "phenorisk_profile": [profile_rows(passed.profile)],
        **({} if job.settings.no_scores else about_people),
    }


def _prune(job: Job) -> list[str]:
    """The run is published by now, so a reader that is in the way does not fail it."""
    try:
        return prune(job.target, job.settings.keep_runs) if job.settings.keep_runs else []
    except InputError as error:
        log.warning("Old runs are left for the next run to delete. %s", error)
        return []
