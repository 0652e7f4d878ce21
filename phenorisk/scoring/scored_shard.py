"""A shard's scores on disk, between scoring and ranking. One phenotype's can be read on their own."""

import shutil
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from phenorisk.scoring.lookback import Lookback, Status
from phenorisk.scoring.score import Scores
from phenorisk.scoring.strata import Cells, cells

_TYPES = {
    "person_id": np.int64,
    "row": np.int32,
    "index_day": np.int32,
    "last_contact": np.int32,
    "within_limits": np.bool_,
    "cells": np.uint16,
    "age": np.int32,
    "sex": np.int8,
    "code_count": np.int32,
    "score": np.float64,
    "status": np.int8,
    "related": np.bool_,
    "feature_starts": np.int32,
    "feature_columns": np.int32,
}


@dataclass(frozen=True)
class StoredTraits:
    age: NDArray[np.int32]
    sex: NDArray[np.int8]
    code_count: NDArray[np.int32]


@dataclass(frozen=True)
class ScoredShard:
    folder: Path

    def write(
        self, lookback: Lookback, features: csr_array, scores: Scores, within_limits: NDArray[np.bool_]
    ) -> None:
        """It appears whole or not at all, since a task may be killed, repeated, or run twice at once."""
        self.folder.parent.mkdir(exist_ok=True)
        draft = Path(mkdtemp(dir=self.folder.parent))
        derived = {
            "cells": cells(lookback),
            "within_limits": within_limits,
            "feature_starts": features.indptr,
            "feature_columns": features.indices,
        }
        arrays = vars(lookback) | vars(scores) | derived
        for name, kind in _TYPES.items():
            (draft / name).write_bytes(np.ascontiguousarray(arrays[name], kind).data)
        try:
            draft.rename(self.folder)
        except OSError:
            if not self.folder.is_dir():
                raise
            shutil.rmtree(draft)

    @cached_property
    def people(self) -> int:
        return (self.folder / "person_id").stat().st_size // 8

    def read(self, name: str, phenotype: int | None = None) -> NDArray[Any]:
        kind = np.dtype(_TYPES[name])
        size = -1 if phenotype is None else self.people * kind.itemsize
        with (self.folder / name).open("rb") as file:
            file.seek((phenotype or 0) * size)
            return np.frombuffer(file.read(size), kind)

    def published_status(self, phenotype: int) -> NDArray[np.int8]:
        """Outside the run's limits nobody has a row, though they count toward the reference."""
        return np.where(self.read("within_limits"), self.read("status", phenotype), np.int8(Status.NO_ROW))

    def scored(self, phenotype: int) -> tuple[NDArray[np.float64], Cells]:
        """The scores and cells of those whose status is `scored`."""
        scored = self.scored_rows(phenotype)
        return self.read("score", phenotype).take(scored), self.read("cells").take(scored)

    def traits(self) -> StoredTraits:
        return StoredTraits(*(self.read(field.name) for field in fields(StoredTraits)))

    def scored_rows(self, phenotype: int) -> NDArray[np.int64]:
        return np.flatnonzero(self.read("status", phenotype) == int(Status.SCORED))

    def features(self, columns: int) -> csr_array:
        held, starts = self.read("feature_columns"), self.read("feature_starts")
        return csr_array((np.ones(len(held), bool), held, starts), shape=(self.people, columns))
