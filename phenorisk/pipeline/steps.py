"""The steps up to validation. Each works from the settings and the work folder alone, and can be repeated."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from tempfile import mkdtemp

from phenorisk.errors import InputError
from phenorisk.pipeline import shards
from phenorisk.pipeline.build import build, require_people
from phenorisk.pipeline.coverage import coverage
from phenorisk.pipeline.extract import extract
from phenorisk.pipeline.job import Extracted, Job, Models, Ranked, Ticket
from phenorisk.pipeline.limits import check_limits, read_limits
from phenorisk.pipeline.promoted import apply_promoted
from phenorisk.pipeline.publishing import check_publishing
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.study import check_study_settings, open_study, read_registries
from phenorisk.pipeline.validate import unvalidated, validate
from phenorisk.records.snapshot import Snapshot
from phenorisk.results.history import migrate
from phenorisk.results.publish import new_run_id
from phenorisk.results.reloads import note_reload
from phenorisk.results.target import check_target, is_outdated
from phenorisk.scoring.lookback import Window
from phenorisk.scoring.stored_terminology import pack_terminology, unpack_terminology
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.own_codes import CodeIndex


def begin(job: Job, today: date) -> None:
    """Whatever can be refused in a moment is refused here, before the source is read."""
    job.settings.require_source()
    _ = job.phenotypes, job.knowledge
    check_target(job.target)
    check_study_settings(job.settings)
    check_limits(job.settings)
    check_publishing(job.settings, job.target)
    if is_outdated(job.target):
        migrate(job.target)
    job.leave(Ticket(new_run_id(), today))


def extract_records(job: Job) -> None:
    settings, attempt = job.settings, Path(mkdtemp(dir=job.folder))
    registries, limits = read_registries(settings, job.phenotypes, attempt), read_limits(settings, attempt)
    snapshot = extract(settings, attempt)
    # Now, since a run that a gate stops leaves the earlier scores current.
    note_reload(job.target, snapshot.people(["person_id", "source_id"]))
    as_of = _index_date(settings, snapshot, job.take(Ticket).today)
    window = Window(settings.lookback_years, settings.inactive_days)
    job.leave(Extracted(str(snapshot.folder.relative_to(job.folder)), as_of, window, limits, registries))


def _index_date(settings: Settings, snapshot: Snapshot, today: date) -> date | None:
    if settings.as_of == "last-record":
        return None
    as_of = settings.as_of or snapshot.latest_index_date(today)
    if as_of > max(date.today(), snapshot.manifest.last_event or date.min) + timedelta(days=1):
        # Its scores would stay current, in place of every later run's, until that day came.
        raise InputError(f"Nobody to score at {as_of}: that is after today and after the last event.")
    return as_of


def build_scorecards(job: Job) -> None:
    settings, population = job.settings, job.population
    applied, sites = (
        apply_promoted(settings, job.target, population, job.knowledge, job.phenotypes)
        if settings.scorecard == "promoted"
        else ([], [])
    )
    promoted = {card.scorecard.model.phenotype.id for card in applied}
    if others := [phenotype for phenotype in job.phenotypes if phenotype.id not in promoted]:
        registries, scratch = job.take(Extracted).registries, Path(mkdtemp(dir=job.folder))
        built = build(settings, population, job.knowledge, others, registries, scratch)
        if not (built.models or applied):
            raise InputError(f"{others[0]} is withheld. {built.withheld[others[0].id]}")
        job.study, site = built.study, built.site
        models, fitting, withheld = built.models, built.fitting, built.withheld
    else:
        site, models, fitting, withheld = sites[0], [], [], {}
        require_people(population, shards.count(population, site.features))
    mapped = coverage(population.snapshot, site.features, site.terminology, settings.limit)
    by_checksum = {one.vectors.checksum: one for one in [*sites, site]}
    terminologies = {checksum: pack_terminology(one) for checksum, one in by_checksum.items()}
    job.leave(Models(models, fitting, applied, withheld, mapped, terminologies))


def score_shards(job: Job, numbers: Sequence[int]) -> None:
    shards.score(job.population, job.scorer, job.shards, numbers)


def rank(job: Job) -> None:
    """Merges the shards into each new scorecard's reference. A promoted one has its own."""
    job.leave(Ranked(shards.with_references(job.take(Models).built, job.shards)))


def validate_scorecards(job: Job) -> None:
    scorecards = job.take(Ranked).scorecards
    if job.settings.no_validate or not scorecards:
        validation = unvalidated(scorecards)
    else:
        validation = validate(job.study or _study(job), scorecards, keep_cohorts=job.settings.write_cohorts)
    job.leave(validation.with_fitting(job.take(Models).fitting))


def _study(job: Job) -> Study:
    models = job.take(Models)
    terminology = unpack_terminology(models.terminologies[models.built[0].embeddings_checksum]).terminology
    index = CodeIndex([use.code.codings for use in job.population.snapshot.clinical_codes], terminology)
    registries, scratch = job.take(Extracted).registries, Path(mkdtemp(dir=job.folder))
    return open_study(job.settings, job.population, index, registries, scratch)
