"""Who has each phenotype, and since when. One pass over the events serves many phenotypes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from phenorisk.parallel import in_parallel
from phenorisk.records.layout import NEVER, UNDATED, CodeUse, Days
from phenorisk.records.snapshot import Shard, Snapshot
from phenorisk.scoring.arrays import Flags, Rows
from phenorisk.scoring.features import incidence
from phenorisk.scoring.validation.code_counts import keyed, unkeyed
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype


@dataclass(frozen=True)
class Dates:
    """A date for some people, who are rows of the snapshot."""

    person: Rows
    day: Days

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, kept: Rows | Flags) -> "Dates":
        return Dates(self.person[kept], self.day[kept])

    def __add__(self, other: "Dates") -> "Dates":
        return Dates(np.append(self.person, other.person), np.append(self.day, other.day))

    def earliest(self, people: int) -> Days:
        """For everyone, with NEVER for those who have none."""
        days = np.full(people, NEVER, np.int32)
        np.minimum.at(days, self.person, self.day)
        return days


@dataclass(frozen=True)
class Diagnoses:
    """Each person's first date of each kind."""

    own: Dates
    history: Dates
    """An own code that says that the person once had the disease, not when."""
    second: Dates
    """A second, different date with an own code."""
    related: Dates


def most_people(phenotype: Phenotype, index: CodeIndex, uses: Sequence[CodeUse]) -> int:
    """No more people than this have the phenotype. It costs no pass over the events."""
    return sum(uses[code_id].people for code_id in index.own(phenotype))


def read_diagnoses(
    snapshot: Snapshot, index: CodeIndex, phenotypes: Sequence[Phenotype], end: int, shard_size: int
) -> list[Diagnoses]:
    marked = {i for i, use in enumerate(snapshot.clinical_codes) if use.code.history}
    lists = [
        codes
        for phenotype in phenotypes
        for own in [index.own(phenotype)]
        for codes in (own, index.history(phenotype) | own & marked, index.related(phenotype))
    ]
    by_code = incidence(lists, len(snapshot.codes)).T.tocsr()

    def read(number: int) -> list[tuple[Dates, Dates]]:
        return _first_two_dates(snapshot.shard(number), by_code, end, number * shard_size)

    shards = list(in_parallel(read, snapshot.shards))

    def joined(listed: int, nth: int) -> Dates:
        parts = [shard[listed][nth] for shard in shards]
        return Dates(np.concatenate([p.person for p in parts]), np.concatenate([p.day for p in parts]))

    return [
        Diagnoses(joined(own, 0), joined(own + 1, 0), joined(own, 1), joined(own + 2, 0))
        for own in range(0, len(lists), 3)
    ]


def _first_two_dates(shard: Shard, by_code: csr_array, end: int, offset: int) -> list[tuple[Dates, Dates]]:
    """For each list of codes."""
    events = np.flatnonzero((np.diff(by_code.indptr) > 0)[shard.code] & (shard.day < end))
    listed = by_code[shard.code[events]].tocoo()
    events, people = events[listed.row], len(shard.person_id)
    keys = np.sort(keyed(listed.col.astype(np.int64) * people + shard.whose[events], shard.day[events]))
    whose, day = unkeyed(keys[np.diff(keys, prepend=-1) != 0])
    first = np.diff(whose, prepend=-1) != 0
    second = ~first & np.roll(first & (day > UNDATED), 1)

    def by_list(kept: Flags) -> list[Dates]:
        cuts = whose[kept].searchsorted(np.arange(1, by_code.shape[1]) * people)
        return list(map(Dates, np.split(whose[kept] % people + offset, cuts), np.split(day[kept], cuts)))

    return list(zip(by_list(first), by_list(second), strict=True))
