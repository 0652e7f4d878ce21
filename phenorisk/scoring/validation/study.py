"""What the cohorts of all phenotypes share: the people, their follow-up, and the landmark."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from phenorisk.records.layout import Sex, day_of
from phenorisk.records.snapshot import Snapshot
from phenorisk.scoring.arrays import Flags, Floats
from phenorisk.scoring.model import Model
from phenorisk.scoring.score import OTHER_SEX
from phenorisk.scoring.split import Split
from phenorisk.scoring.validation.code_counts import CodeCounts
from phenorisk.scoring.validation.design import FEWEST_CASES, Design
from phenorisk.scoring.validation.diagnoses import Dates, Diagnoses, most_people, read_diagnoses
from phenorisk.scoring.validation.landmark_date import Landmark, choose_landmark
from phenorisk.scoring.validation.people import People, read_lots, read_people
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype

Batch = list[tuple[Model, Diagnoses]]


@dataclass(frozen=True)
class Study:
    """Each part is read when it is first needed, so a run with no cases reads nothing."""

    snapshot: Snapshot
    index: CodeIndex
    as_of: date | None
    design: Design
    registries: Mapping[str, Dates]
    """By phenotype id, the entries of a cohort that the site gives. `person` is a person_id."""
    folder: Path
    """For patient data."""

    @cached_property
    def end(self) -> int:
        """The first day of which the study knows nothing, so that a fitted score cannot know it either."""
        manifest = self.snapshot.manifest
        if self.as_of is None:
            return day_of(manifest.last_event or date.min) + 1
        return min(day_of(self.as_of), day_of(manifest.events_end or date.min) + 1)

    @cached_property
    def counts(self) -> CodeCounts:
        """Filled by reading `people`."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        shard_size = self.snapshot.table("people", 0, ["sex"]).num_rows
        return CodeCounts(self.folder, self.design.window.lookback_years, shard_size)

    @cached_property
    def people(self) -> People:
        return read_people(self.snapshot, self.end, self.counts)

    @cached_property
    def landmark(self) -> Landmark:
        return choose_landmark(self.people, self.design, self.end, calendar=self.as_of is not None)

    @cached_property
    def _lots(self) -> dict[int, Floats]:
        return {}

    def of_sex(self, phenotype: Phenotype) -> Flags:
        return np.isin(self.people.sex, [sex for sex in Sex if sex != OTHER_SEX[phenotype.sex]])

    def held_out(self, split: Split | None) -> Flags:
        """The people on whom a model with this split may be judged."""
        if not split:
            return np.ones(len(self.people), bool)
        if split.seed not in self._lots:
            self._lots[split.seed] = read_lots(self.snapshot, split.seed)
        return self._lots[split.seed] < split.held_out_share

    def registry(self, phenotype: Phenotype) -> Dates | None:
        if (entries := self.registries.get(phenotype.id)) is None:
            return None
        row = self.people.person_id.searchsorted(entries.person).clip(max=len(self.people) - 1)
        return Dates(row, entries.day)[
            (self.people.person_id[row] == entries.person) & (entries.day < self.end)
        ]

    def may_have_cases(self, phenotype: Phenotype) -> bool:
        coded = most_people(phenotype, self.index, self.snapshot.clinical_codes)
        return phenotype.id in self.registries or coded >= FEWEST_CASES

    def batches(self, models: Sequence[Model], size: int) -> Iterator[Batch]:
        """The models that may have enough cases. A batch shares its passes over the events."""
        remaining = (model for model in models if self.may_have_cases(model.phenotype))
        while batch := list(islice(remaining, size)):
            phenotypes = [model.phenotype for model in batch]
            found = read_diagnoses(self.snapshot, self.index, phenotypes, self.end, self.counts.shard_size)
            yield list(zip(batch, found, strict=True))
