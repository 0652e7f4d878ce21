"""Counting, for each phenotype, what is right and wrong in the rows that a run would publish."""

from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from phenorisk.parallel import in_parallel
from phenorisk.pipeline.rows import ranked_rows
from phenorisk.pipeline.shards import Population, ScoredPopulation
from phenorisk.progress import track
from phenorisk.quality.scores import wrong_rows, wrong_values
from phenorisk.records.layout import NEVER, day_of, days
from phenorisk.scoring.lookback import Status, index_days, whole_years
from phenorisk.scoring.score import OTHER_SEX


@dataclass(frozen=True)
class Audit:
    rows_by_status: list[int]
    rows_wrong: int
    values_wrong: int
    scored: int
    diagnosed: int
    mean: float
    spread: float
    """These four are of everyone, within the run's limits or not, so that a change of limits is not drift."""


def audit(population: Population, scored: ScoredPopulation) -> list[Audit]:
    shards = population.snapshot.shards
    tallies = track(in_parallel(partial(_tally, population, scored), shards), "Checking scores", len(shards))
    return [_audit(*sums) for sums in np.asarray(sum(tallies, np.zeros(1))).tolist()]


def _audit(total: float, squares: float, *counts: float) -> Audit:
    scored, diagnosed, rows_wrong, values_wrong, *by_status = map(int, counts)
    mean = total / max(scored, 1)
    variance = squares / max(scored, 1) - mean**2
    # Rounding leaves a trace of variance where all scores are equal.
    spread = sqrt(variance) if variance > 1e-12 * mean**2 else 0.0
    return Audit(by_status, rows_wrong, values_wrong, scored, diagnosed, mean, spread)


def _tally(population: Population, scored: ScoredPopulation, number: int) -> NDArray[np.float64]:
    """Phenotypes by the arguments of `_audit`."""
    person_id, sex = _expected(population, number)
    shard, tallies = scored.shards[number], []
    for place, scorecard in enumerate(scored.scorecards):
        rows = ranked_rows(shard, place, scorecard)
        scores, status = shard.scored(place)[0], shard.read("status", place)
        tallies.append(
            [
                scores.sum(),
                np.square(scores).sum(),
                len(scores),
                np.count_nonzero(status == int(Status.DIAGNOSED)),
                wrong_rows(rows, person_id[sex != OTHER_SEX[scorecard.model.phenotype.sex]]),
                wrong_values(rows),
                *np.bincount(rows["status"].indices.to_numpy(), minlength=len(Status)),
            ]
        )
    return np.array(tallies, np.float64)


def _expected(population: Population, number: int) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Who should have a row, worked out again from the snapshot and not from what scoring wrote."""
    snapshot, as_of = population.snapshot, population.as_of
    people = snapshot.table("people", number, ["person_id", "sex", "birth_date", "death_date"])
    person_id, birth = people["person_id"].to_numpy(), days(people["birth_date"], NEVER)
    if as_of:
        index = np.full(len(people), day_of(as_of), np.int32)
        present = (birth < index) & (days(people["death_date"], NEVER) >= index)
    else:
        index = index_days(snapshot.shard(number), None, len(snapshot.identities))
        present = birth < index
    present &= population.limits.admit(person_id, whole_years(birth, index))
    return person_id[present], people["sex"].to_numpy()[present]
