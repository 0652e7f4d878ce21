"""The steps that pass over the population: count, score, merge the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phenorisk.parallel import in_parallel
from phenorisk.pipeline.limits import Limits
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
    limits: Limits = field(default_factory=Limits)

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


def count(population: Population, features: SiteFeatures) -> Census:
    def count_shard(shard: int) -> Census:
        lookback = population.lookback(shard)
        return Census(np.bincount(lookback.status, minlength=len(Status)), features.people_with(lookback))

    shards = population.snapshot.shards
    nobody = Census(np.zeros(len(Status), np.int64), np.zeros(len(features.codes), np.int64))
    return sum(track(in_parallel(count_shard, shards), "Counting features", len(shards)), nobody)


def scored_shards(population: Population, folder: Path) -> list[ScoredShard]:
    return [ScoredShard(folder / f"{number:05}") for number in population.snapshot.shards]


def score(
    population: Population, scorer: Scorer, shards: Sequence[ScoredShard], numbers: Sequence[int]
) -> None:
    def score_shard(number: int) -> None:
        lookback = population.lookback(number)
        features = scorer.features(lookback)
        within_limits = population.limits.admit(lookback.person_id, lookback.age)
        shards[number].write(lookback, features, scorer.score(lookback, features), within_limits)

    list(track(in_parallel(score_shard, numbers), "Scoring", len(numbers)))


def with_references(models: Sequence[Model], shards: Sequence[ScoredShard]) -> list[Scorecard]:
    """`models` are the first of those that the shards were scored with."""

    def scorecard(number: int) -> Scorecard:
        return Scorecard(models[number], build_reference(lambda: (shard.scored(number) for shard in shards)))

    return list(track(in_parallel(scorecard, range(len(models))), "Merging the reference", len(models)))
