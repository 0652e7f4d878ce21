"""Ranking scored shards into the rows of the results tables."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.parallel import in_parallel
from phenorisk.pipeline.shards import ScoredPopulation
from phenorisk.progress import track
from phenorisk.results import tables
from phenorisk.scoring.lookback import Status
from phenorisk.scoring.scorecard import FORMAT_VERSION, Packed, Scorecard
from phenorisk.scoring.scored_shard import ScoredShard
from phenorisk.vocabularies.links import code_columns

REASONS_FROM_PERCENTILE = 90
REASONS_PER_PERSON = 5
_STATUS_NAMES = pa.array([status.name.lower() for status in Status])


def _constant(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text], safe=False)


def _bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    """Arrow's own conversion of a mask goes value by value, and takes as long as the ranking."""
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def score_rows(scored: ScoredPopulation) -> Iterator[pa.RecordBatch]:
    jobs = list(product(scored.shards, enumerate(scored.scorecards)))
    ranked = in_parallel(lambda job: ranked_rows(job[0], *job[1]), jobs)
    return track(ranked, "Ranking and writing scores", len(jobs))


def ranked_rows(shard: ScoredShard, number: int, scorecard: Scorecard) -> pa.RecordBatch:
    score, status = shard.read("score", number), shard.published_status(number)
    is_scored = status == int(Status.SCORED)
    scored = np.flatnonzero(is_scored)
    percentiles = np.zeros((2, len(score)))
    ranks = scorecard.reference.percentiles(score.take(scored), shard.read("cells").take(scored))
    percentiles[0][scored], percentiles[1][scored] = ranks
    valid, model = _bits(is_scored), scorecard.model
    probability = model.probability(score, shard.traits()) if model.gives_probability else None
    batch = pa.record_batch(
        [
            shard.read("person_id"),
            _constant(scorecard.model.phenotype.id, len(score)),
            pa.array(shard.read("index_day")).view(pa.date32()),
            pa.DictionaryArray.from_arrays(status, _STATUS_NAMES, safe=False),
            pa.Array.from_buffers(pa.bool_(), len(score), [None, _bits(shard.read("related", number))]),
            score,
            *(
                pa.Array.from_buffers(pa.float64(), len(row), [valid, pa.py_buffer(row)])
                for row in percentiles
            ),
            pa.nulls(len(score), pa.float64())
            if probability is None
            else pa.array(probability, mask=~is_scored),
        ],
        names=tables.SCORE.names,
    )
    has_row = status != int(Status.NO_ROW)
    return batch if has_row.all() else batch.filter(has_row)


def reason_rows(scored: ScoredPopulation) -> Iterator[pa.RecordBatch]:
    weights = [_weights(scorecard) for scorecard in scored.scorecards]
    for batches in track(
        in_parallel(partial(_reasons, scored, weights), scored.shards), "Writing reasons", len(scored.shards)
    ):
        yield from batches


def _reasons(
    scored: ScoredPopulation, weights: list[pa.RecordBatch], shard: ScoredShard
) -> list[pa.RecordBatch]:
    features, person_id = shard.features(scored.scorer.feature_count), shard.read("person_id")
    batches = []
    for number, scorecard in enumerate(scored.scorecards):
        high = shard.read("score", number) > scorecard.reference.groups[0].highest_under(
            REASONS_FROM_PERCENTILE
        )
        top = np.flatnonzero(high & (shard.published_status(number) == int(Status.SCORED)))
        found = scored.scorer.contributions(number, features[top], REASONS_PER_PERSON)
        codes = weights[number].select(["vocabulary", "code"]).take(found.feature)
        whose = [person_id[top[found.person]], _constant(scorecard.model.phenotype.id, len(codes))]
        batches.append(pa.record_batch([*whose, *codes.columns, found.amount], names=tables.REASON.names))
    return batches


def _weights(scorecard: Scorecard) -> pa.RecordBatch:
    features = scorecard.model.features
    return pa.record_batch(
        code_columns(feature.code for feature in features)
        | {
            "name": pa.array([feature.name or None for feature in features], pa.string()),
            "weight": pa.array([feature.weight for feature in features], pa.float64()),
            "timing": pa.array([feature.timing.value for feature in features], pa.string()),
        }
    )


def weight_rows(scorecard: Scorecard, packed: Packed) -> pa.RecordBatch:
    weights = _weights(scorecard)
    whose = [_constant(text, len(weights)) for text in (packed.scorecard_id, scorecard.model.phenotype.id)]
    return pa.record_batch([*whose, *weights.columns], names=tables.WEIGHT.names)


def scorecard_row(scorecard: Scorecard, packed: Packed, verdict: str) -> pa.RecordBatch:
    phenotype = scorecard.model.phenotype
    row = (packed.scorecard_id, phenotype.id, phenotype.name, FORMAT_VERSION, packed.content, verdict)
    return pa.record_batch([[value] for value in row], schema=tables.SCORECARD)


def terminology_rows(by_checksum: Mapping[str, str]) -> pa.RecordBatch:
    return pa.record_batch([list(by_checksum), list(by_checksum.values())], schema=tables.TERMINOLOGY)
