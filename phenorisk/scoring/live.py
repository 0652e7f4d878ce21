"""One patient's scores on stored scorecards, by the batch's own `Scorer`.

A `Scorer` is laid out over one list of codes, and laying out 1,800 models takes seconds. So it is laid out
once over stand-ins: one for each feature's code, and two for each phenotype, its own codes and its related
ones. A patient's codes are translated to those, which gives what `with_unseen` would.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache
from scipy.sparse import csr_array

from phenorisk.errors import InputError
from phenorisk.records.layout import CodeUse, date_of, identities, source_code
from phenorisk.records.snapshot import Shard
from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.features import resolve
from phenorisk.scoring.lookback import Lookback, Status, Timing, look_back
from phenorisk.scoring.model import Codings, Feature, Model
from phenorisk.scoring.reference_shelf import ReferenceShelf
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Scorecard
from phenorisk.scoring.stored_terminology import StoredTerminology
from phenorisk.scoring.strata import cells
from phenorisk.vocabularies.codes import Code, Domain
from phenorisk.vocabularies.own_codes import CodeIndex

_REMEMBERED_CODES = 50_000
Contribution = tuple[str, str, str | None, float]
"""Vocabulary, code, name, and what it adds to the score."""


@dataclass(frozen=True)
class LiveScores:
    """Each list has an entry for each scorecard. Percentiles and probability hold where it is `scored`."""

    index_date: date
    status: list[int]
    related: list[bool]
    score: list[float]
    percentile: list[float]
    adjusted_percentile: list[float]
    probability: list[float | None]
    contributions: list[list[Contribution]]


class LiveScorer:
    """For scorecards with one window. They are read one at a time, and not kept."""

    def __init__(
        self, scorecards: Iterable[Scorecard], known: Callable[[str], StoredTerminology], folder: Path | None
    ) -> None:
        """`known` takes an embeddings checksum: a run may apply scorecards of several sets of embeddings."""
        self._stand_ins: list[Feature | None] = []
        self._of_feature: dict[tuple[str, Code, tuple[Codings, ...]], tuple[Codings, ...]] = {}
        self._of_code: defaultdict[tuple[str, Code], list[int]] = defaultdict(list)
        self._stored: defaultdict[Codings, list[int]] = defaultdict(list)
        self._shelf = ReferenceShelf(folder)
        self.models: list[Model] = []
        for scorecard in scorecards:
            self.models.append(self._over_stand_ins(scorecard.model))
            self._shelf.add(scorecard.reference)
        self._shelf.close()
        if len({model.window for model in self.models}) > 1:
            raise InputError("Scorecards with different windows cannot be scored together.")
        self._known = {model.embeddings_checksum: known(model.embeddings_checksum) for model in self.models}
        uses = [
            CodeUse(source_code(Domain.DIAGNOSIS, _codings(number), "", ""), 0, 0)
            for number in range(len(self._stand_ins))
        ]
        self._scorer = Scorer(self.models, uses)
        self._weights = self._weights_by_timing()
        self._calibrated = [number for number, model in enumerate(self.models) if model.gives_probability]
        self._listed = frozenset(code for model in self.models for code in model.phenotype.include)
        self._translated: LRUCache[Codings, Sequence[int]] = LRUCache(_REMEMBERED_CODES)
        self._lock = Lock()

    def can_read(self, diagnosis: Codings) -> bool:
        is_listed = not self._listed.isdisjoint(diagnosis)
        return is_listed or all(known.can_read(diagnosis) for known in self._known.values())

    def score(
        self, person: Shard, uses: Sequence[CodeUse], as_of: date | None, most: int | None
    ) -> LiveScores | None:
        """None for someone who is not alive at the index date. `most` limits the contributions."""
        own = look_back(person, identities(uses), as_of, self.models[0].window)
        if not len(own.row):
            return None
        translation = self._translation(uses)
        recorded = cache(lambda timing: own.recorded(timing) @ translation)
        lookback = replace(
            own, recent=recorded(Timing.WINDOW), ever=own.ever @ translation, recorded=recorded
        )
        scores = self._scorer.score(lookback, self._scorer.features(lookback))
        score, status = scores.score[:, 0], scores.status[:, 0]
        percentile, adjusted = self._shelf.percentiles(score, int(cells(lookback)[0]))
        probability: list[float | None] = [None] * len(score)
        for number in self._calibrated:
            found = self.models[number].probability(scores.score[number], lookback)
            if found is not None and status[number] == Status.SCORED:
                probability[number] = float(found[0])
        return LiveScores(
            date_of(lookback.index_day[0]),
            status.tolist(),
            scores.related[:, 0].tolist(),
            score.tolist(),
            percentile.tolist(),
            adjusted.tolist(),
            probability,
            self._contributions(lookback, most),
        )

    def _over_stand_ins(self, model: Model) -> Model:
        features = []
        for feature in model.features:
            key = (model.embeddings_checksum, feature.code, feature.reached_by)
            if not (reached_by := self._of_feature.get(key)):
                reached_by = self._of_feature[key] = self._new_stand_in(feature.reached_by, feature)
                self._of_code[model.embeddings_checksum, feature.code].append(_number(reached_by))
            # Sharing the first copy's code and name keeps 270,000 features small.
            first = self._stand_ins[_number(reached_by)] or feature
            features.append(
                Feature(first.code, first.name, feature.domain, feature.weight, reached_by, feature.timing)
            )
        own, related = self._new_stand_in(model.own), self._new_stand_in(model.related)
        return replace(model, features=tuple(features), own=own, related=related)

    def _new_stand_in(self, stored: Iterable[Codings], feature: Feature | None = None) -> tuple[Codings, ...]:
        number = len(self._stand_ins)
        self._stand_ins.append(feature)
        for codings in stored:
            self._stored[codings].append(number)
        return (_codings(number),)

    def _weights_by_timing(self) -> dict[Timing, csr_array]:
        """Stand-ins by models."""
        entries = defaultdict(list)
        for number, model in enumerate(self.models):
            for feature in model.features:
                entries[feature.timing].append((feature.weight, _number(feature.reached_by), number))
        shape = (len(self._stand_ins), len(self.models))
        columns = {timing: list(zip(*listed, strict=True)) for timing, listed in entries.items()}
        return {
            timing: csr_array((found[0], (found[1], found[2])), shape) for timing, found in columns.items()
        }

    def _translation(self, uses: Sequence[CodeUse]) -> csr_array:
        """The patient's codes by stand-ins."""
        with self._lock:
            rows = {use.code.codings: self._translated.get(use.code.codings) for use in uses}
            if new := [use for use in uses if rows[use.code.codings] is None]:
                for use, reached in zip(new, self._translate(new), strict=True):
                    rows[use.code.codings] = self._translated[use.code.codings] = sorted(reached)
        listed = [rows[use.code.codings] or () for use in uses]
        columns = np.array([number for row in listed for number in row], np.int32)
        starts = np.cumsum([0, *map(len, listed)])
        return csr_array((np.ones(len(columns), bool), columns, starts), (len(uses), len(self._stand_ins)))

    def _translate(self, uses: Sequence[CodeUse]) -> list[set[int]]:
        reached = [set(self._stored.get(use.code.codings, ())) for use in uses]
        indexes = {}
        for checksum, known in self._known.items():
            found = resolve(uses, known.terminology, known.with_vector)
            for position, column in zip(*found.reach.nonzero(), strict=True):
                reached[position].update(self._of_code.get((checksum, found.codes[column]), ()))
            indexes[checksum] = CodeIndex([use.code.codings for use in uses], known.terminology)
        for model in self.models:
            index = indexes[model.embeddings_checksum]
            for position in index.own(model.phenotype):
                reached[position].add(_number(model.own))
            for position in index.related(model.phenotype):
                reached[position].add(_number(model.related))
        return reached

    def _contributions(self, lookback: Lookback, most: int | None) -> list[list[Contribution]]:
        """`Scorer.contributions` takes one model for many people. This takes many models for one."""
        if not self._weights:
            return [[] for _ in self.models]
        held = np.unique(np.concatenate([lookback.recorded(timing).indices for timing in self._weights]))
        held = held[[self._stand_ins[number] is not None for number in held.tolist()]] if len(held) else held
        amounts: Floats = np.zeros((len(self.models), len(held)))
        for timing, weights in self._weights.items():
            amounts += weights[held].toarray().T * np.isin(held, lookback.recorded(timing).indices)
        order = np.argsort(np.where(amounts == 0, np.inf, -amounts), axis=1, kind="stable")[:, :most]
        features = filter(None, (self._stand_ins[number] for number in held.tolist()))
        named = [(*feature.code, feature.name or None) for feature in features]
        return [
            [(*named[column], amount) for column, amount in zip(columns, row, strict=True) if amount]
            for columns, row in zip(
                order.tolist(), np.take_along_axis(amounts, order, 1).tolist(), strict=True
            )
        ]


def _codings(number: int) -> Codings:
    return (Code("", str(number)),)


def _number(stand_in: tuple[Codings, ...]) -> int:
    return int(stand_in[0][0].code)
