"""Scoring chosen people at chosen dates, with the same look-back and the same Scorer as a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from phenorisk.parallel import in_parallel
from phenorisk.records.snapshot import Shard
from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.lookback import Timing, look_back_from
from phenorisk.scoring.model import Model
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.validation.code_counts import DAY_BITS, keyed, unkeyed
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.study import Study

_ROWS_AT_ONCE = 20_000
_OTHER_SPANS = (Timing.YEAR, Timing.EVER)


@dataclass(frozen=True)
class Observations:
    score: Floats
    status: NDArray[np.int8]
    related: Flags
    age: NDArray[np.int32]
    sex: NDArray[np.int8]
    code_count: NDArray[np.int32]
    features: csr_array
    """By the model's features."""
    other_counts: NDArray[np.int32]
    """Of distinct codes, with a column for each span besides the window that the model looks at."""

    def __getitem__(self, kept: Rows | Flags) -> "Observations":
        return Observations(*(part[kept] for part in vars(self).values()))


def observe(study: Study, models: Sequence[Model], wanted: Sequence[tuple[int, Dates]]) -> list[Observations]:
    """For each (position among the models, people with their index dates), in one pass over the events."""
    scorer, size = Scorer(models, study.snapshot.clinical_codes), study.counts.shard_size
    keys = [keyed(dates.person, dates.day) for _, dates in wanted]
    ranks = [key.argsort().argsort() for key in keys]
    keys = [np.sort(key) for key in keys]
    timings = [{feature.timing for feature in model.features} for model in models]
    looks_at = np.array([[span in used for span in _OTHER_SPANS] for used in timings])

    def between(low: int, high: int) -> list[Rows]:
        return [key[slice(*key.searchsorted([low, high]))] for key in keys]

    def pieces(number: int) -> Iterator[list[Observations]]:
        shard, start = study.snapshot.shard(number), number * size
        # Phenotypes share a person's landmark, so each person and date is looked back from once.
        distinct = np.unique(np.concatenate(between(start << DAY_BITS, start + size << DAY_BITS)))
        for piece in np.array_split(distinct, len(distinct) // _ROWS_AT_ONCE + 1):
            person, day = unkeyed(piece)
            lookback = look_back_from(
                _repeated(shard, person - start),
                study.snapshot.identities,
                day,
                np.ones(len(day), bool),
                study.design.window,
            )
            features = scorer.features(lookback)
            scores = scorer.score(lookback, features)
            counts = np.zeros((len(day), len(_OTHER_SPANS)), np.int32)
            for span in np.flatnonzero(looks_at.any(axis=0)).tolist():
                counts[:, span] = np.diff(lookback.recorded(_OTHER_SPANS[span]).indptr)
            rows = map(piece.searchsorted, between(piece[0], piece[-1] + 1) if len(piece) else between(0, 0))
            yield [
                Observations(
                    scores.score[model, row],
                    scores.status[model, row],
                    scores.related[model, row],
                    lookback.age[row],
                    lookback.sex[row],
                    lookback.code_count[row],
                    scorer.of_model(model, features[row]),
                    counts[row][:, looks_at[model]],
                )
                for (model, _), row in zip(wanted, rows, strict=True)
            ]

    by_shard = in_parallel(lambda number: list(pieces(number)), study.snapshot.shards)
    parts = zip(*(piece for shard in by_shard for piece in shard), strict=True)
    return [_joined(part)[rank] for part, rank in zip(parts, ranks, strict=True)]


def _repeated(shard: Shard, rows: Rows) -> Shard:
    """A shard of these rows, in which a person appears once for each date that they are scored at."""
    lengths = np.diff(shard.bounds)[rows]
    bounds = np.append(0, lengths.cumsum()).astype(np.int32)
    events = np.repeat(shard.bounds[rows] - bounds[:-1], lengths) + np.arange(bounds[-1], dtype=np.int32)
    return Shard(
        person_id=shard.person_id[rows],
        sex=shard.sex[rows],
        birth=shard.birth[rows],
        death=shard.death[rows],
        observed_from=shard.observed_from[rows],
        bounds=bounds,
        code=shard.code[events],
        day=shard.day[events],
        flag=shard.flag[events],
    )


def _joined(parts: Sequence[Observations]) -> Observations:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Observations))
    return Observations(*(vstack(c) if isinstance(c[0], csr_array) else np.concatenate(c) for c in columns))
