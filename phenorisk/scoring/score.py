"""The score: one sparse product over all phenotypes, for a shard or for one person."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from phenorisk.records.layout import CodeUse, Sex
from phenorisk.scoring.features import incidence
from phenorisk.scoring.lookback import Lookback, Status
from phenorisk.scoring.model import Codings, Model

_OTHER_SEX = {None: -1, "male": Sex.FEMALE, "female": Sex.MALE}


@dataclass(frozen=True)
class Scores:
    """Each is phenotypes by people."""

    score: NDArray[np.float64]
    status: NDArray[np.int8]
    related: NDArray[np.bool_]


@dataclass(frozen=True)
class Contributions:
    """By person, and heaviest first."""

    person: NDArray[np.int64]
    feature: NDArray[np.int64]
    """A position among the model's features."""


class Scorer:
    """Models, laid out as matrices over the codes of one snapshot."""

    def __init__(self, models: Sequence[Model], uses: Sequence[CodeUse]) -> None:
        code_ids = defaultdict(list)
        for code_id, use in enumerate(uses):
            code_ids[use.code.codings].append(code_id)

        def by_code(columns: Iterable[Iterable[Codings]]) -> csr_array:
            listed = ([i for codings in column for i in code_ids.get(codings, ())] for column in columns)
            return incidence(listed, len(uses)).T.tocsr()

        reached_by = {(f.code, f.reached_by): None for model in models for f in model.features}
        column = {key: number for number, key in enumerate(reached_by)}
        self._columns = [
            np.array([column[f.code, f.reached_by] for f in m.features], np.int32) for m in models
        ]
        self._reach = by_code(codings for _, codings in reached_by)
        self._weights = csr_array(
            (
                [feature.weight for model in models for feature in model.features],
                np.concatenate(self._columns),
                np.cumsum([0, *map(len, self._columns)], dtype=np.int32),
            ),
            shape=(len(models), len(column)),
        )
        self._own_and_related = by_code([*(m.own for m in models), *(m.related for m in models)])
        self._other_sex = np.array([[_OTHER_SEX[model.phenotype.sex]] for model in models], np.int8)

    @property
    def feature_count(self) -> int:
        return int(self._reach.shape[1])

    def features(self, lookback: Lookback) -> csr_array:
        """People by features. A feature counts once, however many codes reach it."""
        return lookback.recent @ self._reach

    def score(self, lookback: Lookback, features: csr_array) -> Scores:
        score = (self._weights @ features.T.tocsr()).toarray()
        diagnosed, related = np.split((lookback.ever @ self._own_and_related).T.toarray(order="C"), 2)
        status = np.maximum(lookback.status, diagnosed * np.int8(Status.DIAGNOSED))
        np.maximum(status, (lookback.sex == self._other_sex) * np.int8(Status.NO_ROW), out=status)
        return Scores(score, status, related)

    def contributions(self, model: int, features: csr_array, most: int | None = None) -> Contributions:
        """The features behind the score of each row of `features`."""
        held = features[:, self._columns[model]]
        held.sort_indices()
        person = np.repeat(np.arange(held.shape[0]), np.diff(held.indptr))
        kept = np.arange(len(person)) - held.indptr[person] < (most or len(self._columns[model]))
        return Contributions(person[kept], held.indices[kept])
