"""Applying promoted scorecards to newer records. Their weights, reference, id and verdict stay as stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phenorisk.errors import InputError
from phenorisk.pipeline.build import site_of
from phenorisk.pipeline.knowledge import Knowledge
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Population
from phenorisk.results.read import StoredScorecard, promoted_scorecards, stored_terminology
from phenorisk.results.target import Target
from phenorisk.scoring.model import Site
from phenorisk.scoring.scorecard import Packed, Scorecard, unpack
from phenorisk.scoring.stored_terminology import StoredTerminology
from phenorisk.scoring.unseen import with_unseen
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.vectors import Vectors

_REMEDY = "Promote a new one with --promote, roll back the run that promoted it, or give --scorecard new."


@dataclass(frozen=True)
class Applied:
    scorecard: Scorecard
    """Reached by today's codes as well."""
    stored: Packed
    verdict: str


def apply_promoted(
    settings: Settings,
    target: Target,
    population: Population,
    knowledge: Knowledge,
    phenotypes: Sequence[Phenotype],
) -> tuple[list[Applied], list[Site]]:
    """Those that have a promoted scorecard, and the site as each of their sets of embeddings sees it."""
    promoted = promoted_scorecards(target)
    cards = [_opened(settings, population, p, promoted[p.id]) for p in phenotypes if p.id in promoted]
    applied, sites = [], []
    for checksum in dict.fromkeys(card.scorecard.model.embeddings_checksum for card in cards):
        alike = [card for card in cards if card.scorecard.model.embeddings_checksum == checksum]
        run = promoted[alike[0].scorecard.model.phenotype.id].run
        vectors = _codes_alone(stored_terminology(target, run.run_id, checksum), checksum)
        site = site_of(settings, population, replace(knowledge, vectors=vectors))
        models = with_unseen([c.scorecard.model for c in alike], site.uses, site.terminology, vectors.row)
        applied += [
            replace(card, scorecard=replace(card.scorecard, model=model))
            for card, model in zip(alike, models, strict=True)
        ]
        sites.append(site)
    return applied, sites


def _codes_alone(stored: StoredTerminology, checksum: str) -> Vectors:
    """Placing a new code takes only the embeddings' codes and maps, so their files need not be kept."""
    codes = sorted(stored.with_vector)
    no_numbers = np.empty((len(codes), 0), np.float32)
    return Vectors(codes, [""] * len(codes), no_numbers, stored.terminology.links, checksum)


def _opened(settings: Settings, population: Population, asked: Phenotype, stored: StoredScorecard) -> Applied:
    packed = Packed(stored.scorecard_id, stored.content)
    scorecard = unpack(packed, stored.format_version)
    differs = {
        "method": stored.run.method != settings.method,
        "lookback_years or inactive_days": scorecard.model.window != population.window,
        "definition": scorecard.model.phenotype != asked,
    }
    if any(differs.values()):
        what = next(name for name, different in differs.items() if different)
        raise InputError(f"The promoted scorecard of {asked} has another {what} than the settings. {_REMEDY}")
    return Applied(scorecard, packed, stored.verdict)
