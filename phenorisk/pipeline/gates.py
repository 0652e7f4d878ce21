"""The two steps that can stop a run: before scoring, and before publishing."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import msgspec
import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.pipeline.audit import Audit, audit
from phenorisk.pipeline.job import Job, Models, Ticket
from phenorisk.quality.drift import Measure, observe_drift
from phenorisk.quality.gate import Check, Policy, judge, refusal
from phenorisk.quality.rules import Observation
from phenorisk.quality.source import measure_source, observe_source
from phenorisk.results import tables
from phenorisk.results.publish import record_failure
from phenorisk.results.read import last_profile

log = logging.getLogger(__name__)

# A scheduler's date lags the clock, and a load lags the records.
_DAYS_THAT_ARE_STILL_NOW = 7


@dataclass(frozen=True)
class SourcePassed:
    checks: list[Check]
    profile: list[Measure]


@dataclass(frozen=True)
class BothPassed:
    """Publishing needs it, so nothing is published past a gate whose task was skipped or marked done."""

    checks: list[Check]
    profile: list[Measure]
    people_by_status: list[list[int]]


def check_source(job: Job) -> None:
    settings, snapshot, limits = job.settings, job.population.snapshot, job.population.limits
    resolved = job.knowledge.features(snapshot, job.knowledge.terminology(snapshot)).resolved
    checksum = job.knowledge.vectors.checksum if job.knowledge.vectors else ""
    profile = measure_source(snapshot, resolved, _basis(checksum, _crosswalks(job)))
    profile += [
        Measure("cohort", str(id_), len(who)) for id_, who in (limits.included | limits.excluded).items()
    ]
    asked_for = settings.as_of if isinstance(settings.as_of, date) else job.take(Ticket).today
    observations = observe_source(snapshot, resolved, asked_for, date.today())
    job.leave(SourcePassed(_gate(job, "source", observations, profile, [], checksum), profile))


def check_scores(job: Job) -> None:
    source, models = job.take(SourcePassed), job.take(Models).all
    audits = audit(job.population, job.scored)
    if not any(sum(found.rows_by_status) or found.rows_wrong for found in audits):
        raise InputError("Nobody is within the run's limits of age and cohort, and of a phenotype's sex.")
    observations = [
        Observation(rule, model.phenotype.id, wrong)
        for model, found in zip(models, audits, strict=True)
        for rule, wrong in (("rows_wrong", found.rows_wrong), ("values_wrong", found.values_wrong))
    ]
    profile = list(_measure_scores(job, audits))
    checks = _gate(job, "scores", observations, profile, source.checks, models[0].embeddings_checksum)
    job.leave(BothPassed(checks, source.profile + profile, [found.rows_by_status for found in audits]))


def _gate(
    job: Job,
    stage: str,
    observations: Sequence[Observation],
    profile: Sequence[Measure],
    passed: Sequence[Check],
    embeddings_checksum: str,
) -> list[Check]:
    settings = job.settings
    earlier = [Measure(**row) for row in last_profile(job.target).to_pylist()]
    policy = Policy(settings.warn_above, settings.fail_above, settings.gate_min_size, settings.accept_drift)
    checks = [*passed, *judge(stage, [*observations, *observe_drift(earlier, profile)], policy)]
    if error := refusal(checks):
        try:
            record_failure(job.target, job.record(embeddings_checksum), check_rows(checks))
        except InputError as unrecorded:
            log.warning("The failed checks are not stored. %s", unrecorded)
        raise error
    return checks


def _measure_scores(job: Job, audits: Sequence[Audit]) -> Iterator[Measure]:
    settings, models, when = job.settings, job.take(Models), _when(job)
    promoted = {card.scorecard.model.phenotype.id: card.stored.scorecard_id for card in models.applied}
    for model, found in zip(models.all, audits, strict=True):
        id_, checksum = model.phenotype.id, model.embeddings_checksum
        statuses = _basis(
            when, model.window, model.phenotype, _crosswalks(job), checksum if settings.embeddings else None
        )
        # Weights that were learned from the site have a new scale each time that they are learned.
        learned = [feature.weight for feature in model.features] if model.split else settings.top_k
        scores = _basis(statuses, model.method, checksum, promoted.get(id_), learned)
        yield Measure("scored", id_, found.scored, statuses)
        yield Measure("diagnosed", id_, found.diagnosed, statuses)
        if found.scored and not found.values_wrong:
            yield Measure("mean", id_, found.mean, scores)
            yield Measure("spread", id_, found.spread, scores)


def _when(job: Job) -> str:
    """Runs that follow the data are compared with each other; a run of another date only with its like."""
    as_of, now = job.population.as_of, job.population.snapshot.latest_index_date(date.today())
    return "now" if as_of and abs((as_of - now).days) <= _DAYS_THAT_ARE_STILL_NOW else str(as_of)


def _crosswalks(job: Job) -> list[str]:
    return [file.name for file in job.settings.crosswalk]


def _basis(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:16]


def check_rows(checks: Sequence[Check]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([vars(check) | {"name": check.name} for check in checks], tables.CHECK)


def profile_rows(profile: Sequence[Measure]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist(list(map(vars, profile)), tables.PROFILE)
