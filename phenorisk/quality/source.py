"""What a snapshot shows of its source: keys, dates, plausibility, freshness and mapping."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from phenorisk.quality.drift import Measure
from phenorisk.quality.rules import Observation
from phenorisk.records.layout import NEVER, Sex, day_of, days
from phenorisk.records.snapshot import Snapshot
from phenorisk.vocabularies.codes import Domain

_OLDEST_DAYS = 120 * 365.25
_PERSON_TABLES = ("person", "Patient")
# The words by which both readers note each kind of imperfect event.
_NOTED_AS = {"unknown_person": "not a known person", "undated": "no date", "after_death": "after death"}


def observe_source(
    snapshot: Snapshot, resolved: NDArray[np.bool_], asked_for: date, today: date
) -> list[Observation]:
    """`resolved` tells, for each clinical code, whether it reaches a vector."""
    unmapped = [
        Observation("unmapped", domain, 1 - mapped / events, events)
        for domain, (events, mapped) in _by_domain(snapshot, resolved).items()
        if events and domain not in (Domain.VISIT.value, Domain.OBSERVATION.value)
    ]
    people = list(_people(snapshot, today))
    found = [*people, *_events(snapshot), *_freshness(snapshot, asked_for, today), *unmapped]
    return [replace(seen, size=min(seen.size, people[0].size)) for seen in found]


def measure_source(snapshot: Snapshot, resolved: NDArray[np.bool_], vectors: str) -> list[Measure]:
    """For the next run to compare itself with. None of it depends on the index date or the method."""
    manifest, domains = snapshot.manifest, _by_domain(snapshot, resolved)
    return [
        Measure("people", "", manifest.people),
        Measure("deaths", "", manifest.deaths),
        *(Measure("events", domain, events) for domain, (events, _) in domains.items()),
        *(Measure("mapping", name, mapped / n, vectors) for name, (n, mapped) in domains.items() if n),
    ]


def _by_domain(snapshot: Snapshot, resolved: NDArray[np.bool_]) -> dict[str, tuple[int, int]]:
    """Events and mapped events. A domain with none is listed too, so that losing a whole table shows."""
    events: Counter[Domain] = Counter()
    mapped: Counter[Domain] = Counter()
    for number, use in enumerate(snapshot.codes):
        events[use.code.domain] += use.events
        mapped[use.code.domain] += use.events if number < len(resolved) and resolved[number] else 0
    return {domain.value: (events[domain], mapped[domain]) for domain in Domain}


def _noted(snapshot: Snapshot, tables: tuple[str, ...], words: str) -> int:
    return sum(note.rows for note in snapshot.manifest.notes if note.table in tables and words in note.rule)


def _events(snapshot: Snapshot) -> Iterator[Observation]:
    kept: Counter[str] = Counter()
    for use in snapshot.codes:
        kept[use.code.table] += use.events
    for table in sorted(kept):
        if rows := kept[table] + _noted(snapshot, (table,), "left out"):
            for rule, words in _NOTED_AS.items():
                yield Observation(rule, table, _noted(snapshot, (table,), words) / rows, rows)


def _people(snapshot: Snapshot, today: date) -> Iterator[Observation]:
    columns = ["sex", "birth_date", "death_date", "source_id"]
    people = snapshot.people(columns)
    left_out = _noted(snapshot, _PERSON_TABLES, "left out") - _noted(snapshot, _PERSON_TABLES, "deleted")
    last_alive = np.minimum(days(people["death_date"], NEVER), day_of(snapshot.manifest.events_end or today))
    counts = {
        "person_left_out": left_out,
        "person_repeated": _noted(snapshot, _PERSON_TABLES, "repeated row"),
        "source_id_unusable": len(people) - pc.count_distinct(people["source_id"]).as_py(),
        "sex_unknown": np.count_nonzero(people["sex"].to_numpy() == Sex.UNKNOWN),
        "age_implausible": np.count_nonzero(last_alive - days(people["birth_date"], NEVER) > _OLDEST_DAYS),
    }
    rows = max(len(people) + left_out, 1)
    return (Observation(rule, "", count / rows, rows) for rule, count in counts.items())


def _freshness(snapshot: Snapshot, asked_for: date, today: date) -> Iterator[Observation]:
    manifest = snapshot.manifest
    if manifest.last_event and manifest.events_end:
        yield Observation("future_days", "", max((manifest.last_event - today).days, 0))
        yield Observation("stale_days", "", max((asked_for - manifest.events_end).days, 0))
