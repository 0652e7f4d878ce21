"""From Patient resources to people, each with an id that is the same in every run."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.lookup import Lookup
from phenorisk.fhir_adapter.patients import PatientCopy
from phenorisk.fhir_adapter.problems import Skips
from phenorisk.fhir_adapter.references import NO_NAME, UNKNOWN_SERVER, hashed, plain_base
from phenorisk.records.layout import LAST_REAL_DAY, NEVER, UNDATED, Days, Sex

Notes = Counter[tuple[str, str]]


@dataclass(frozen=True)
class People:
    """In order of person_id."""

    person_id: NDArray[np.int64]
    patients: list[PatientCopy]
    birth: Days
    death: Days
    names: Lookup
    named: NDArray[np.int32]
    """The person whom each of the names stands for."""
    servers: NDArray[np.uint32]
    """The server of each of the names."""


@dataclass(frozen=True)
class _Person:
    person_id: int
    patient: PatientCopy
    names: set[tuple[int, int]]


def person_id(patient_id: str, base: str | None = None) -> int:
    digest = hashlib.sha256(f"{plain_base(base)}\n{patient_id}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def find_people(copies: Iterable[PatientCopy], base: str | None, notes: Notes, skips: Skips) -> People:
    by_id = defaultdict(set)
    for copy in copies:
        by_id[copy.id].add(copy)
    everyone = [person for group in by_id.values() for person in _people_with_id(group, base, notes, skips)]
    kept = sorted(
        (person for person in _merged(_with_survivors(everyone), notes) if _is_usable(person.patient, notes)),
        key=lambda person: person.person_id,
    )
    ids = np.array([person.person_id for person in kept], np.int64)
    if (ids[1:] == ids[:-1]).any():
        raise InputError("Two Patient ids give the same person_id. Setting another fhir_base parts them.")
    names = np.array([(*name, row) for row, person in enumerate(kept) for name in person.names], "u8,u4,i4")
    patients = [person.patient for person in kept]
    birth, death = np.array([(one.birth, one.death) for one in patients], np.int32).reshape(-1, 2).T
    return People(ids, patients, birth, death, Lookup(names["f0"], names["f1"]), names["f2"], names["f1"])


def _people_with_id(
    copies: set[PatientCopy], base: str | None, notes: Notes, skips: Skips
) -> Iterator[_Person]:
    servers = {copy.server for copy in copies} - {UNKNOWN_SERVER}
    apart = len(servers) > 1 and not all(_plainly_one_person(*pair) for pair in _pairs(copies))
    for server in {copy.server for copy in copies} if apart else [None]:
        group = [copy for copy in copies if server in (None, copy.server)]
        if any(_are_two_people(*pair) for pair in _pairs(group)):
            skips.add(
                "Two different people have one Patient id, so their records cannot be told apart. If the "
                "source holds exports of several servers, run each on its own."
            )
            notes["Patient", "left out: two people with one id"] += 1
            continue
        patient = _latest(group)
        notes["Patient", "earlier version or repeat: the latest counts"] += len(group) - 1
        homes = [server] if server is not None else servers or [UNKNOWN_SERVER]
        # An identifier that a later version dropped may have been someone else's.
        names = {name for copy in group if _order(copy) == _order(patient) for name in copy.names}
        name = f"{server}\n{patient.id}" if apart else patient.id
        yield _Person(person_id(name, base), patient, {(name, home) for name in names for home in homes})


def _pairs(copies: Iterable[PatientCopy]) -> Iterator[tuple[PatientCopy, PatientCopy]]:
    """Not every pair, since a feed with a Bundle for each visit has thousands of copies of one Patient."""
    ordered = sorted(copies, key=lambda copy: (_order(copy), copy.birth, copy.sex, repr(copy)))
    yield from pairwise(ordered)
    # A copy that lacks one of these must not keep apart the two on either side of it.
    yield from pairwise(copy for copy in ordered if copy.birth != NEVER)
    yield from pairwise(copy for copy in ordered if copy.sex != Sex.UNKNOWN)
    yield from pairwise(copy for copy in ordered if copy.identifiers)


def _order(copy: PatientCopy) -> tuple[int, float]:
    return copy.version, copy.updated


def _latest(copies: list[PatientCopy]) -> PatientCopy:
    """Between copies that nothing puts in order, the one that says more."""
    counted = all(copy.version for copy in copies)
    return max(
        copies,
        key=lambda c: (
            c.version * counted,
            c.updated,
            c.birth != NEVER,
            c.death != UNDATED,
            -c.death,
            c.sex,
            repr(c),
        ),
    )


def _plainly_one_person(one: PatientCopy, other: PatientCopy) -> bool:
    return one.birth == other.birth and not set(one.identifiers).isdisjoint(other.identifiers)


def _are_two_people(one: PatientCopy, other: PatientCopy) -> bool:
    """A later version may correct the birth date or the sex; both, only if it keeps an identifier."""
    differences = (one.birth != other.birth and NEVER not in (one.birth, other.birth)) + (
        one.sex != other.sex and Sex.UNKNOWN not in (one.sex, other.sex)
    )
    in_order = one.version != other.version if one.version and other.version else one.updated != other.updated
    unrelated = set(one.identifiers).isdisjoint(other.identifiers)
    differences += unrelated and bool(one.identifiers and other.identifiers)
    return differences > 1 and unrelated if in_order else differences > 0


def _with_survivors(everyone: list[_Person]) -> list[_Person]:
    """Some servers record a merger only in the survivor, as `replaces`, and no longer export the other."""
    claims = defaultdict(list)
    for person in everyone:
        for name in person.patient.replaces:
            claims[name, person.patient.server].append(person)
    present = {name for person in everyone for name, _ in person.names} if claims else set()
    for (name, server), survivors in claims.items():
        for survivor in survivors if name not in present else ():
            survivor.names.add((name, server))

    def told(person: _Person) -> _Person:
        survivors = claims.get((hashed(person.patient.id), person.patient.server), [])
        if len(survivors) != 1 or person.patient.replaced_by:
            return person
        return replace(
            person, patient=structs.replace(person.patient, replaced_by=hashed(survivors[0].patient.id))
        )

    return list(map(told, everyone))


def _merged(everyone: list[_Person], notes: Notes) -> Iterator[_Person]:
    """A Patient that another has replaced hands its names, and so its records, to that one."""
    wanted = {person.patient.replaced_by for person in everyone} - {NO_NAME}
    by_name = {
        (name, person.patient.server): person
        for person in everyone
        for name, _ in person.names
        if name in wanted
    }
    for person in everyone:
        survivor, seen = person, set()
        while survivor.person_id not in seen:
            seen.add(survivor.person_id)
            survivor = by_name.get((survivor.patient.replaced_by, survivor.patient.server), survivor)
        if survivor is not person and not survivor.patient.replaced_by:
            survivor.names.update(person.names)
    for person in everyone:
        if person.patient.replaced_by in (NO_NAME, hashed(person.patient.id)):
            yield person
        else:
            notes["Patient", "replaced by another Patient, which takes its records if it is there"] += 1


def _is_usable(patient: PatientCopy, notes: Notes) -> bool:
    if patient.deleted:
        rule = "left out: deleted"
    elif not UNDATED < patient.birth < LAST_REAL_DAY:
        rule = "left out: no year of birth"
    elif patient.death == UNDATED:
        rule = "left out: dead, with no date of death"
    else:
        notes["Patient", "only a year or month of birth: taken as its first day"] += patient.partial_birth
        notes["Patient", "neither male nor female: sex unknown"] += patient.sex is Sex.UNKNOWN
        return True
    notes["Patient", rule] += 1
    return False
