"""The score: one sparse product over all phenotypes, for a shard or for one person."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from phenorisk.records.layout import CodeUse, Sex
from phenorisk.scoring.features import incidence
from phenorisk.scoring.lookback import Lookback, Status, Timing
from phenorisk.scoring.model import Codings, Model
from phenorisk.vocabularies.codes import Code

OTHER_SEX = {None: -1, "male": Sex.FEMALE, "female": Sex.MALE}


@dataclass(frozen=True)
class Scores:
    """Each is phenotypes by people."""

    score: NDArray[np.float64]
    status: NDArray[np.int8]
    related: NDArray[np.bool_]


@dataclass(frozen=True)
class Contributions:
    """What each code adds to a score, over all its timings. By person, and heaviest first."""

    person: NDArray[np.int64]
    feature: NDArray[np.int64]
    """The position of the code's first feature in the model."""
    amount: NDArray[np.float64]


class Scorer:
    """Models, laid out as matrices over the codes of one snapshot."""

    def __init__(self, models: Sequence[Model], uses: Sequence[CodeUse]) -> None:
        code_ids = defaultdict(list)
        for code_id, use in enumerate(uses):
            code_ids[use.code.codings].append(code_id)

        def by_code(columns: Iterable[Iterable[Codings]]) -> csr_array:
            listed = ([i for codings in column for i in code_ids.get(codings, ())] for column in columns)
            return incidence(listed, len(uses)).T.tocsr()

        reached_by = {(f.code, f.timing, f.reached_by): None for model in models for f in model.features}
        column = {key: number for number, key in enumerate(reached_by)}
        self._columns = [
            np.array([column[f.code, f.timing, f.reached_by] for f in m.features], np.int32) for m in models
        ]
        self._models = models
        self._reach = {
            timing: by_code(codings if when is timing else () for _, when, codings in reached_by)
            for timing in {Timing.WINDOW, *(when for _, when, _ in reached_by)}
        }
        self._weights = csr_array(
            (
                [feature.weight for model in models for feature in model.features],
                np.concatenate(self._columns),
                np.cumsum([0, *map(len, self._columns)], dtype=np.int32),
            ),
            shape=(len(models), len(column)),
        )
        self._own_and_related = by_code([*(m.own for m in models), *(m.related for m in models)])
        self._other_sex = np.array([[OTHER_SEX[model.phenotype.sex]] for model in models], np.int8)

    @property
    def feature_count(self) -> int:
        return int(self._weights.shape[1])

    def features(self, lookback: Lookback) -> csr_array:
        """People by features. A feature counts once, however many codes reach it."""
        return reduce(add, (lookback.recorded(timing) @ reach for timing, reach in self._reach.items()))

    def of_model(self, model: int, features: csr_array) -> csr_array:
        """People by that model's features alone, in its order."""
        return features[:, self._columns[model]]

    def score(self, lookback: Lookback, features: csr_array) -> Scores:
        score = (self._weights @ features.T.tocsr()).toarray()
        diagnosed, related = np.split((lookback.ever @ self._own_and_related).T.toarray(order="C"), 2)
        status = np.maximum(lookback.status, diagnosed * np.int8(Status.DIAGNOSED))
        np.maximum(status, (lookback.sex == self._other_sex) * np.int8(Status.NO_ROW), out=status)
        return Scores(score, status, related)

    def contributions(self, model: int, features: csr_array, most: int | None = None) -> Contributions:
        """The codes behind the score of each row of `features`."""
        listed = self._models[model].features
        first: dict[Code, int] = {}
        code = [first.setdefault(feature.code, number) for number, feature in enumerate(listed)]
        by_code = ([feature.weight for feature in listed], np.array(code, int), np.arange(len(listed) + 1))
        held = self.of_model(model, features) @ csr_array(by_code, shape=(len(listed), len(listed)))
        held.sort_indices()
        person = np.repeat(np.arange(held.shape[0]), np.diff(held.indptr))
        # With one feature for each code, the model's own order is already by weight.
        order = np.arange(len(person)) if len(first) == len(listed) else np.lexsort((-held.data, person))
        kept = order[np.arange(len(person)) - held.indptr[person] < (most or len(listed))]
        return Contributions(person[kept], held.indices[kept], held.data[kept])
