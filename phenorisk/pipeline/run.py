"""`run`: from a source to published scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.parallel import in_parallel
from phenorisk.pipeline import rows, shards
from phenorisk.pipeline.coverage import Coverage, coverage, require_mapped
from phenorisk.pipeline.destination import destination, without_secrets
from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.knowledge import Knowledge, read_knowledge
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Census, Population, ScoredPopulation
from phenorisk.records.snapshot import Snapshot
from phenorisk.results.publish import Run, new_run_id, publish
from phenorisk.results.tables import NOT_VALIDATED
from phenorisk.results.target import check_target
from phenorisk.scoring.lookback import MIN_HISTORY_DAYS, Status, Window
from phenorisk.scoring.model import Model, Site, build_models
from phenorisk.scoring.scorecard import Packed, pack
from phenorisk.scoring.withholding import withheld
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype, Phenotypes
from phenorisk.vocabularies.vectors import read_vectors


@dataclass(frozen=True)
class PhenotypeSummary:
    phecode: str
    name: str
    scorecard_id: str
    verdict: str
    features: int
    scored: int
    diagnosed: int
    insufficient_history: int
    inactive: int


@dataclass(frozen=True)
class RunSummary:
    run_id: str
    as_of: date | None
    """None for last-record."""
    method: str
    results: str
    phenotypes: list[PhenotypeSummary]
    withheld: dict[str, str]
    coverage: Coverage


def run(settings: Settings) -> RunSummary:
    # Whatever can be refused in a moment is refused before the source is read.
    settings.require_source()
    known = Phenotypes(settings.phenotypes, corrected=settings.method != "paper")
    phenotypes = known.select(settings.require("phenotype"))
    knowledge = read_knowledge(settings)
    target = destination(settings)
    check_target(target)
    with private_folder(settings) as work:
        snapshot = extract(settings, work)
        window = Window(settings.lookback_years, settings.inactive_days)
        population = Population(snapshot, index_date(settings, snapshot), window)
        site = _site(settings, population, knowledge)
        models, reasons = _models(settings, population, site, phenotypes)
        scored = shards.score(population, models, work / "scores")
        packed = list(in_parallel(pack, scored.scorecards))
        cards = list(zip(scored.scorecards, packed, strict=True))
        record = Run(
            new_run_id(),
            population.as_of,
            settings.method,
            site.vectors.checksum,
            without_secrets(settings),
            __version__,
        )
        publish(
            target,
            record,
            {
                "phenorisk_scorecard": (rows.scorecard_row(*card, NOT_VALIDATED) for card in cards),
                "phenorisk_weight": (rows.weight_rows(*card) for card in cards),
                "phenorisk_person": rows.person_rows(snapshot),
                "phenorisk_score": rows.score_rows(scored),
                "phenorisk_reason": rows.reason_rows(scored),
            },
        )
        mapped = coverage(snapshot, site.features, site.terminology, settings.limit)
    return RunSummary(
        record.run_id, record.as_of, record.method, str(target), _summaries(scored, packed), reasons, mapped
    )


def index_date(settings: Settings, snapshot: Snapshot) -> date | None:
    if settings.as_of == "last-record":
        return None
    end = snapshot.manifest.events_end
    return settings.as_of or min(date.today(), end + timedelta(days=1) if end else date.max)


def _site(settings: Settings, population: Population, knowledge: Knowledge) -> Site:
    snapshot = population.snapshot
    terminology = knowledge.terminology(snapshot)
    features = knowledge.features(snapshot, terminology)
    require_mapped(snapshot.clinical_codes, features, default_embeddings=not settings.embeddings)
    if knowledge.vectors:
        return Site(snapshot.clinical_codes, terminology, knowledge.vectors, features)
    _require_people(population, shards.count(population, features))  # before minutes of training

    from phenorisk.pipeline.embed import default_embeddings

    trained = read_vectors(default_embeddings(settings, snapshot.vocabulary))
    return _site(settings, population, replace(knowledge, vectors=trained))


def _models(
    settings: Settings, population: Population, site: Site, phenotypes: Sequence[Phenotype]
) -> tuple[list[Model], dict[str, str]]:
    census = shards.count(population, site.features)
    _require_people(population, census)
    index = CodeIndex([use.code.codings for use in site.uses], site.terminology)
    reasons = withheld(site, index, phenotypes)
    if len(reasons) == len(phenotypes):
        raise InputError(f"{phenotypes[0]} is withheld. {reasons[phenotypes[0].id]}")
    models = build_models(
        site,
        index,
        [phenotype for phenotype in phenotypes if phenotype.id not in reasons],
        census.people_with_feature,
        census.people,
        method=settings.method,
        window=population.window,
        top_k=settings.top_k,
    )
    return list(models), reasons


def _require_people(population: Population, census: Census) -> None:
    if census.people_by_status[Status.SCORED]:
        return
    manifest, by_status = population.snapshot.manifest, census.people_by_status
    cause = (
        f"of {census.people:,} people, {by_status[Status.INSUFFICIENT_HISTORY]:,} have under "
        f"{MIN_HISTORY_DAYS} days of history or no event in the window, and {by_status[Status.INACTIVE]:,} "
        "are inactive"
        if census.people
        else "nobody is alive then"
    )
    raise InputError(
        f"Nobody to score at {population.as_of or 'their last record'}: {cause}. Events run from "
        f"{manifest.first_event:%Y} to {manifest.last_event:%Y}. Give another --as-of, or last-record for "
        "date-shifted data."
        if manifest.first_event
        else "Nobody to score: no event has a usable date."
    )


def _summaries(scored: ScoredPopulation, packed: Sequence[Packed]) -> list[PhenotypeSummary]:
    return [
        PhenotypeSummary(
            phecode=scorecard.model.phenotype.id,
            name=scorecard.model.phenotype.name,
            scorecard_id=stored.scorecard_id,
            verdict=NOT_VALIDATED,
            features=len(scorecard.model.features),
            **{status.name.lower(): people[status] for status in Status if status is not Status.NO_ROW},
        )
        for scorecard, stored, people in zip(
            scored.scorecards, packed, scored.people_by_status.tolist(), strict=True
        )
    ]
