"""From rows in any order to events: versions, patients, then Encounters' dates and Medications' codes."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from phenorisk.fhir_adapter.codings import decode_code
from phenorisk.fhir_adapter.facts import MAX_MIXTURE_DEPTH
from phenorisk.fhir_adapter.lookup import Lookup, disputed
from phenorisk.fhir_adapter.people import Notes, People
from phenorisk.fhir_adapter.piles import Piles
from phenorisk.fhir_adapter.problems import Skips
from phenorisk.fhir_adapter.references import NO_NAME, UNKNOWN_SERVER
from phenorisk.fhir_adapter.rows import ENCOUNTER, EVENT, MEDICATION, UNCLEAR_CLAIM_LINE, Rows, joined
from phenorisk.fhir_adapter.versions import latest
from phenorisk.parallel import in_parallel
from phenorisk.records.layout import NEVER, UNDATED, Days
from phenorisk.vocabularies.codes import Domain

OTHER_SERVER = "left out: refers to a Patient of that id on another server"
NOBODY = "left out: not a known person"
# This many records of one type may simply be those of patients who are not in the source.
_STRAYS = 100


class Linker:
    def __init__(
        self,
        people: People,
        codes: Mapping[int, bytes],
        piles: Callable[[str], Piles],
        notes: Notes,
        skips: Skips,
    ) -> None:
        self._people, self._piles, self._notes, self._skips = people, piles, notes, skips
        numbers = sorted(codes)
        self._numbers = np.array(numbers, np.uint64)
        self.codes = [decode_code(codes[number]) for number in numbers]
        self._is_visit = np.array([code.domain is Domain.VISIT for code in self.codes], bool)
        self._has_person = np.zeros(len(numbers), bool)
        # For each person, of their events and then of their Encounters.
        self._first = np.full(2 * len(people.patients), NEVER, np.int32)
        self._last = np.full(2 * len(people.patients), UNDATED, np.int32)
        self._claimed_by = np.full(len(people.patients), UNKNOWN_SERVER, np.uint32)

    def events(self, by_key: Piles) -> Iterator[tuple[Rows, NDArray[np.intp]]]:
        """Rows with their person, day and flag, and for each a position in `codes`."""
        for rows in self._linked(by_key):
            if len(rows):
                code = np.searchsorted(self._numbers, rows["code"])
                self._observe(rows, self._is_visit[code])
                yield rows, code

    def periods(self) -> tuple[NDArray[np.intp], Days, Days]:
        """After `events`: from a person's first Encounter to their last, or else over their whole record."""
        first, last = self._first.reshape(-1, 2), self._last.reshape(-1, 2)
        person = np.flatnonzero(first.min(axis=1, initial=NEVER) < NEVER)
        by_encounters = (first[person, 1] < NEVER).astype(np.intp)
        self._notes["Patient", "no Encounter: observed from first to last event"] += int(
            (1 - by_encounters).sum()
        )
        return person, first[person, by_encounters], last[person, by_encounters]

    def gaps(self) -> list[str]:
        """After `events`: the types whose references, in more than a few strays, all lead to nobody."""
        linked = {code.table for code, has in zip(self.codes, self._has_person, strict=True) if has}
        people = len(self._people.patients)
        return [
            f"No {table} leads to a Patient in the source. Check their references, and fhir_base."
            for table in sorted({code.table for code in self.codes} - linked)
            if self._notes[table, OTHER_SERVER] > people or self._notes[table, NOBODY] > max(people, _STRAYS)
        ]

    def _linked(self, by_key: Piles) -> Iterator[Rows]:
        encounters, medications = self._piles("encounter"), self._piles("subject")
        undated, uncoded = self._piles("encounter"), self._piles("medication")
        for rows, dropped, moved in in_parallel(partial(self._latest, by_key), range(by_key.count)):
            if moved:
                self._skips.add(
                    "Some resources have one id under two patients, and the later copy would erase the "
                    "other. If the source holds exports of several servers, run each on its own.",
                    moved,
                )
            self._notes["any", "earlier version, repeat or deleted: the latest counts"] += dropped
            unclear = rows.compress(rows["kind"] == UNCLEAR_CLAIM_LINE)
            self._count(unclear, "left out: an item coded in SNOMED")
            medications.add(rows.compress(rows["kind"] == MEDICATION))
            rows = self._of_known_people(rows.compress(rows["kind"] != MEDICATION))
            # An Encounter dates only the records of its own patient.
            rows["encounter"] += rows["person"].astype(np.uint64) * (rows["encounter"] != NO_NAME)
            ends = rows.compress(rows["kind"] == ENCOUNTER)
            encounters.add(ends)
            self._observe(ends, np.ones(len(ends), bool))
            is_event, needs_date = rows["kind"] == EVENT, rows["encounter"] != NO_NAME
            self._has_person[np.searchsorted(self._numbers, rows["code"][is_event])] = True
            undated.add(rows.compress(is_event & needs_date))
            yield _coded_already(rows.compress(is_event & ~needs_date), uncoded)
        for rows in self._dated(undated, encounters):
            yield _coded_already(rows, uncoded)
        for depth in reversed(range(MAX_MIXTURE_DEPTH)):
            uncoded, waiting = self._piles("medication"), uncoded
            for rows in _coded(waiting, medications):
                yield _coded_already(rows, uncoded) if depth else rows

    def _latest(self, by_key: Piles, pile: int) -> tuple[Rows, int, int]:
        """The rows that count, how many events do not, and how many resources changed patient."""
        rows = joined(list(by_key.read(pile)))
        kept, moved = latest(rows, self._whose)
        dropped = np.count_nonzero(rows["kind"] == EVENT) - np.count_nonzero(kept["kind"] == EVENT)
        return kept, int(dropped), moved

    def _whose(self, rows: Rows) -> NDArray[np.int32]:
        reference, name = self._people.names.find(rows["subject"], rows["server"])
        person = np.full(len(rows), -1, np.int32)
        person[reference] = self._people.named[name]
        person[rows["kind"] == MEDICATION] = -1
        return person

    def _of_known_people(self, rows: Rows) -> Rows:
        people = self._people
        reference, name = people.names.find(rows["subject"], rows["server"])
        rows["person"] = -1
        rows["person"][reference] = people.named[name]
        unclear = disputed(reference, people.named[name], len(rows))
        # Where a Patient's own server is unknown, references that name two servers cannot both mean them.
        claims = reference[(people.servers[name] == UNKNOWN_SERVER) & rows["is_absolute"][reference]]
        claimed, server = rows["person"][claims], rows["server"][claims]
        self._claimed_by[claimed] = np.where(self._claimed_by[claimed], self._claimed_by[claimed], server)
        unclear[claims[self._claimed_by[claimed] != server]] = True
        if unclear.any():
            self._skips.add(
                "Some references fit more than one patient, by a shared identifier or by one id on several "
                "servers. Run each server's records on their own, or set fhir_base.",
                int(np.count_nonzero(unclear)),
            )
        unknown = rows.compress((rows["person"] < 0) & (rows["kind"] == EVENT))
        elsewhere = np.zeros(len(unknown), bool)
        elsewhere[people.names.named(unknown["subject"])[0]] = True
        self._count(unknown.compress(~elsewhere), NOBODY)
        self._count(unknown.compress(elsewhere), OTHER_SERVER)
        return rows.compress((rows["person"] >= 0) & ~unclear)

    def _dated(self, undated: Piles, encounters: Piles) -> Iterator[Rows]:
        for rows, ends, lookup in _meetings(undated, encounters, "encounter"):
            reference, encounter = lookup.named(rows["encounter"])
            day = np.full(len(rows), UNDATED, np.int32)
            np.maximum.at(day, reference, ends["day"][encounter])
            self._count(rows.compress(day == UNDATED), "its Encounter is missing or undated")
            rows["day"] = np.where(day == UNDATED, rows["day"], day)
            yield rows

    def _observe(self, rows: Rows, is_encounter: NDArray[np.bool_]) -> None:
        person, day = rows["person"], rows["day"]
        lived = day >= self._people.birth[person]
        slot = (2 * person + is_encounter)[lived]
        day = np.minimum(day, self._people.death[person])[lived]
        np.minimum.at(self._first, slot, day)
        np.maximum.at(self._last, slot, day)

    def _count(self, rows: Rows, rule: str) -> None:
        numbers, counts = np.unique(rows["code"], return_counts=True)
        for code, count in zip(
            np.searchsorted(self._numbers, numbers).tolist(), counts.tolist(), strict=True
        ):
            self._notes[self.codes[code].table, rule] += count


def _coded_already(rows: Rows, uncoded: Piles) -> Rows:
    """Sets aside the rows that wait for a Medication."""
    waits = rows["medication"] != NO_NAME
    uncoded.add(rows.compress(waits))
    return rows.compress(~waits)


def _meetings(waiting: Piles, targets: Piles, name: str) -> Iterator[tuple[Rows, Rows, Lookup]]:
    """Each part of the waiting rows, with all the targets that they can mean."""
    for pile in range(waiting.count):
        held = None
        for rows in waiting.read(pile):
            if not held:
                found = joined(list(targets.read(pile)))
                held = found, Lookup(found[name], found["server"])
            yield rows, *held


def _coded(uncoded: Piles, medications: Piles) -> Iterator[Rows]:
    """A row for each drug of the Medication. One that is not found keeps the code that says so."""
    for rows, drugs, lookup in _meetings(uncoded, medications, "subject"):
        reference, drug = lookup.find(rows["medication"], rows["server"])
        clear = ~disputed(reference, drugs["key"][drug] ^ drugs["scope"][drug], len(rows))[reference]
        found = rows.take(reference[clear])
        for column in ("code", "medication"):
            found[column] = drugs[column][drug[clear]]
        yield found
        missing = np.ones(len(rows), bool)
        missing[reference[clear]] = False
        rows = rows.compress(missing)
        rows["medication"] = NO_NAME
        yield rows
