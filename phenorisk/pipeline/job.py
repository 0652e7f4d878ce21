"""A run in progress: its settings, its work folder, and what each step leaves there for the later ones."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.pipeline.coverage import Coverage
from phenorisk.pipeline.destination import destination, without_secrets
from phenorisk.pipeline.knowledge import Knowledge, read_knowledge
from phenorisk.pipeline.limits import Limits
from phenorisk.pipeline.promoted import Applied
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Population, ScoredPopulation, scored_shards
from phenorisk.pipeline.validate import Validation
from phenorisk.records.snapshot import Snapshot
from phenorisk.results.publish import Run
from phenorisk.results.target import Target
from phenorisk.scoring.lookback import Window
from phenorisk.scoring.model import Model
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Scorecard
from phenorisk.scoring.scored_shard import ScoredShard
from phenorisk.scoring.validation.diagnoses import Dates
from phenorisk.scoring.validation.findings import Findings
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.phenotypes import Phenotype, Phenotypes

T = TypeVar("T")


@dataclass(frozen=True)
class Ticket:
    """Fixed once, so that no retry or midnight changes them."""

    run_id: str
    today: date


@dataclass(frozen=True)
class Extracted:
    snapshot: str
    as_of: date | None
    window: Window
    limits: Limits
    registries: dict[str, Dates]


@dataclass(frozen=True)
class Models:
    built: list[Model]
    fitting: list[Findings]
    applied: list[Applied]
    withheld: dict[str, str]
    coverage: Coverage
    terminologies: dict[str, str]
    """Packed, by the checksum of the embeddings."""

    @property
    def all(self) -> list[Model]:
        return [*self.built, *(applied.scorecard.model for applied in self.applied)]


@dataclass(frozen=True)
class Ranked:
    scorecards: list[Scorecard]


@dataclass
class Job:
    settings: Settings
    folder: Path
    in_one_process: bool = False
    """Then what a step leaves stays in memory, and is not written to the folder as well."""
    study: Study | None = None
    """Validation reuses what fitting has read, if it is at hand."""
    _left: dict[type, object] = field(default_factory=dict)

    def leave(self, value: object) -> None:
        self._left[type(value)] = value
        if not self.in_one_process:
            draft = self.folder / secrets.token_hex(8)
            draft.write_bytes(msgspec.msgpack.encode(value, enc_hook=_from_numpy))
            draft.replace(self._file(type(value)))

    def take(self, kind: type[T]) -> T:
        if kind not in self._left:
            if not self._file(kind).exists():
                raise InputError(
                    "An earlier step has not run in this work folder. Start again from the first."
                )
            content = self._file(kind).read_bytes()
            self._left[kind] = msgspec.msgpack.decode(content, type=kind, dec_hook=_to_numpy)
        return cast(T, self._left[kind])

    def _file(self, kind: type) -> Path:
        return self.folder / f"{kind.__name__.lower()}.msgpack"

    @cached_property
    def phenotypes(self) -> list[Phenotype]:
        known = Phenotypes(self.settings.phenotypes, corrected=self.settings.method != "paper")
        return list(known.select(self.settings.require("phenotype")))

    @cached_property
    def knowledge(self) -> Knowledge:
        return read_knowledge(self.settings)

    @cached_property
    def target(self) -> Target:
        return destination(self.settings)

    @cached_property
    def population(self) -> Population:
        found = self.take(Extracted)
        return Population(Snapshot(self.folder / found.snapshot), found.as_of, found.window, found.limits)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.take(Models).all, self.population.snapshot.clinical_codes)

    @cached_property
    def shards(self) -> list[ScoredShard]:
        return scored_shards(self.population, self.folder / "scores")

    @cached_property
    def scored(self) -> ScoredPopulation:
        applied = (applied.scorecard for applied in self.take(Models).applied)
        return ScoredPopulation(self.scorer, self.shards, [*self.take(Validation).scorecards, *applied])

    def record(self, embeddings_checksum: str) -> Run:
        settings, run_id, as_of = self.settings, self.take(Ticket).run_id, self.population.as_of
        run = Run(run_id, as_of, settings.method, embeddings_checksum, without_secrets(settings), __version__)
        if not settings.write_measurements:
            return run
        return replace(run, measurement_schema=settings.measurement_schema or settings.results_schema)


def _from_numpy(value: np.ndarray[Any, Any] | np.generic) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def _to_numpy(_: type, stored: tuple[str, list[int], bytes]) -> object:
    kind, shape, content = stored
    return np.frombuffer(content, kind).reshape(shape)
