"""The steps that pass over the population: count, score, merge the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phenorisk.parallel import in_parallel
from phenorisk.progress import track
from phenorisk.records.snapshot import Snapshot
from phenorisk.scoring.features import SiteFeatures
from phenorisk.scoring.lookback import Lookback, Status, Window, look_back
from phenorisk.scoring.model import Model
from phenorisk.scoring.reference import build_reference
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Scorecard
from phenorisk.scoring.scored_shard import ScoredShard


@dataclass(frozen=True)
class Population:
    """A snapshot's people at an index date. `as_of` None is last-record."""

    snapshot: Snapshot
    as_of: date | None
    window: Window

    def lookback(self, shard: int) -> Lookback:
        return look_back(self.snapshot.shard(shard), self.snapshot.identities, self.as_of, self.window)


@dataclass(frozen=True)
class Census:
    people_by_status: NDArray[np.int64]
    """Before any phenotype makes someone `diagnosed`."""
    people_with_feature: NDArray[np.int64]

    @property
    def people(self) -> int:
        return int(self.people_by_status.sum())

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.people_by_status + other.people_by_status,
            self.people_with_feature + other.people_with_feature,
        )


@dataclass(frozen=True)
class ScoredPopulation:
    scorer: Scorer
    shards: list[ScoredShard]
    scorecards: list[Scorecard]
    people_by_status: NDArray[np.int64]
    """Phenotypes by status."""


def count(population: Population, features: SiteFeatures) -> Census:
    def count_shard(shard: int) -> Census:
        lookback = population.lookback(shard)
        return Census(np.bincount(lookback.status, minlength=len(Status)), features.people_with(lookback))

    shards = population.snapshot.shards
    nobody = Census(np.zeros(len(Status), np.int64), np.zeros(len(features.codes), np.int64))
    return sum(track(in_parallel(count_shard, shards), "Counting features", len(shards)), nobody)


def score(population: Population, models: Sequence[Model], folder: Path) -> ScoredPopulation:
    scorer = Scorer(models, population.snapshot.clinical_codes)
    shards = [ScoredShard(folder / f"{number:05}") for number in population.snapshot.shards]

    def score_shard(number: int) -> NDArray[np.int64]:
        lookback = population.lookback(number)
        features = scorer.features(lookback)
        scores = scorer.score(lookback, features)
        shards[number].write(lookback, features, scores)
        return np.array(
            [[np.count_nonzero(row == int(status)) for status in Status] for row in scores.status]
        )

    def scorecard(number: int) -> Scorecard:
        return Scorecard(models[number], build_reference(lambda: (shard.scored(number) for shard in shards)))

    tallies = track(in_parallel(score_shard, range(len(shards))), "Scoring", len(shards))
    people_by_status = sum(tallies, np.zeros((len(models), len(Status)), np.int64))
    scorecards = track(in_parallel(scorecard, range(len(models))), "Merging the reference", len(models))
    return ScoredPopulation(scorer, shards, list(scorecards), people_by_status)
