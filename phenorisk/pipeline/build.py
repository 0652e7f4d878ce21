"""The step that builds each phenotype's model from the embeddings and the site's codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.pipeline import shards
from phenorisk.pipeline.coverage import require_mapped
from phenorisk.pipeline.knowledge import Knowledge
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Census, Population
from phenorisk.pipeline.study import open_study
from phenorisk.scoring.lookback import MIN_HISTORY_DAYS, Status
from phenorisk.scoring.model import Model, Site, build_models
from phenorisk.scoring.split import Split
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.findings import Findings
from phenorisk.scoring.validation.study import Study
from phenorisk.scoring.withholding import withheld
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.vectors import read_vectors


@dataclass(frozen=True)
class Built:
    site: Site
    study: Study
    """What fitting has read of it is not read again by validation."""
    models: list[Model]
    fitting: list[Findings]
    withheld: dict[str, str]


def build(
    settings: Settings,
    population: Population,
    knowledge: Knowledge,
    phenotypes: Sequence[Phenotype],
    registries: Mapping[str, Dates],
    work: Path,
) -> Built:
    site = site_of(settings, population, knowledge)
    index = CodeIndex([use.code.codings for use in site.uses], site.terminology)
    models, reasons = _models(settings, population, site, index, phenotypes)
    study = open_study(settings, population, index, registries, work)
    if not models or (settings.method != "tuned" and not settings.choose_k):
        return Built(site, study, models, [Findings()] * len(models), reasons)

    from phenorisk.pipeline.fit import choose_top_k, tune  # scikit-learn takes a second to import

    split = Split(settings.seed, settings.held_out_share)
    fitted = choose_top_k(study, models, split) if settings.choose_k else tune(study, site, models, split)
    return Built(site, study, [one.model for one in fitted], [one.findings for one in fitted], reasons)


def site_of(settings: Settings, population: Population, knowledge: Knowledge) -> Site:
    snapshot = population.snapshot
    terminology = knowledge.terminology(snapshot)
    features = knowledge.features(snapshot, terminology)
    require_mapped(snapshot.clinical_codes, features, default_embeddings=not settings.embeddings)
    if knowledge.vectors:
        return Site(snapshot.clinical_codes, terminology, knowledge.vectors, features)
    require_people(population, shards.count(population, features))  # before minutes of training

    from phenorisk.pipeline.embed import default_embeddings

    trained = read_vectors(default_embeddings(settings, snapshot.vocabulary))
    return site_of(settings, population, replace(knowledge, vectors=trained))


def _models(
    settings: Settings, population: Population, site: Site, index: CodeIndex, phenotypes: Sequence[Phenotype]
) -> tuple[list[Model], dict[str, str]]:
    census = shards.count(population, site.features)
    require_people(population, census)
    reasons = withheld(site, index, phenotypes)
    models = build_models(
        site,
        index,
        [phenotype for phenotype in phenotypes if phenotype.id not in reasons],
        census.people_with_feature,
        census.people,
        method="paper" if settings.method == "paper" else "standard",
        window=population.window,
        top_k=settings.top_k,
    )
    return list(models), reasons


def require_people(population: Population, census: Census) -> None:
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
