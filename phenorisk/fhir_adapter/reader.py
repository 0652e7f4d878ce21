"""Resources in, rows out. The batch and a single patient's Bundle are both read by this."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache, partial

from xxhash import xxh3_64_intdigest

from phenorisk.fhir_adapter import resources as r
from phenorisk.fhir_adapter.codings import Codebook
from phenorisk.fhir_adapter.dates import instant
from phenorisk.fhir_adapter.decoding import Json
from phenorisk.fhir_adapter.facts import FACTS, medication_facts
from phenorisk.fhir_adapter.patients import PatientCopy, patient_copy
from phenorisk.fhir_adapter.place import Place
from phenorisk.fhir_adapter.references import NO_NAME, UNKNOWN_SERVER, hashed, url_target
from phenorisk.fhir_adapter.rows import NOTHING, WITHDRAWN, pack_fact, pack_source
from phenorisk.fhir_adapter.statuses import DENIAL, LEFT_OUT, reason_left_out
from phenorisk.fhir_adapter.systems import Systems
from phenorisk.records.layout import UNDATED

_WITHDRAWN = [pack_fact(WITHDRAWN, 0, UNDATED, 0, NO_NAME, NO_NAME)]
_NOTHING = [pack_fact(NOTHING, 0, UNDATED, 0, NO_NAME, NO_NAME)]
_SEEDS: dict[type, int] = {kind: hashed(name) for name, kind in r.KNOWN_TYPES.items()}
_CLINICAL = {kind: (facts, DENIAL.get(kind), _SEEDS[kind]) for kind, facts in FACTS.items()}
_SCOPE_BITS = 2**32 - 1


@dataclass
class Reading:
    """What some of a source's resources hold."""

    rows: bytes = b""
    patients: list[PatientCopy] = field(default_factory=list)
    codes: dict[int, bytes] = field(default_factory=dict)
    """As JSON, which crosses between processes far faster than the objects."""
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)


class Reader:
    def __init__(self, systems: Systems) -> None:
        self.reading = Reading()
        self._parts: list[bytes] = []
        self._book = Codebook(systems)
        self._patient_at = lru_cache(2**16)(partial(url_target, kind="Patient"))

    def take(self) -> Reading:
        """What was read since the last call."""
        taken, self.reading = self.reading, Reading()
        taken.codes, self._book.new = self._book.new, {}
        taken.rows, self._parts = b"".join(self._parts), []
        return taken

    def note(self, table: str, rule: str) -> None:
        self.reading.notes[table, rule] += 1

    def add_clinical(self, resource: r.Clinical, text: Json, place: Place) -> None:
        """This runs for nearly every resource, so the usual case calls as little as it can."""
        facts_of, denial, seed = _CLINICAL[type(resource)]
        if resource.status in LEFT_OUT or (denial and denial(resource)):
            self.note(type(resource).__name__, f"left out: {reason_left_out(resource)}")
            facts = _WITHDRAWN
        else:
            # A later version with nothing to say still replaces the earlier ones.
            facts = facts_of(resource, place, self._book) or _NOTHING
        reference, home = resource.subject or resource.patient, place.server
        if reference and (url := reference.reference) and not (resource.contained or place.renamed):
            subject, server = self._patient_at(url)
        else:
            subject, server = _subject(resource, reference, place)
        # The ids in a bundle of `urn:uuid:` entries may be unique in that bundle alone.
        scope = subject & _SCOPE_BITS if place.local_name else home
        key = _key(resource.id or place.local_name, text, seed)
        version, updated = _version(resource.meta)
        source = pack_source(
            key, scope, version, updated, subject, server or home, server not in (UNKNOWN_SERVER, home)
        )
        self._parts.append(source)
        self._parts.append(facts[0] if len(facts) == 1 else source.join(facts))

    def add_medication(self, medication: r.Medication, text: Json, place: Place) -> None:
        facts = _WITHDRAWN if reason_left_out(medication) else medication_facts(medication, place, self._book)
        scope = hashed(place.local_name) & _SCOPE_BITS if place.local_name else place.server
        key = _key(medication.id or place.local_name, text, _SEEDS[r.Medication])
        for name in dict.fromkeys(place.names(medication)):
            source = pack_source(key, scope, *_version(medication.meta), name, place.server, False)
            self._parts += source, source.join(facts)

    def add_patient(self, patient: r.Patient, place: Place) -> None:
        if id_ := patient.id or place.local_name:
            self.reading.patients.append(patient_copy(patient, id_, place, *_version(patient.meta)))
        else:
            self.note("Patient", "left out: no id")

    def add_deletion(self, kind: str, id_: str, when: str | None, place: Place) -> None:
        updated = instant(when) if when else math.inf
        if kind == "Patient":
            self.reading.patients.append(PatientCopy(id_, place.server, 0, updated, deleted=True))
        elif kind in r.KNOWN_TYPES:
            key = _key(id_, b"", _SEEDS[r.KNOWN_TYPES[kind]])
            self._parts += (
                pack_source(key, place.server, 0, updated, NO_NAME, place.server, False),
                *_WITHDRAWN,
            )


def _subject(resource: r.Clinical, reference: r.Reference | None, place: Place) -> tuple[int, int]:
    if isinstance(inside := place.contained(resource, reference), r.Patient):
        # A contained Patient has no id that holds outside, but may have the identifier of one that does.
        reference = r.Reference(identifier=next(iter(inside.identifier or ()), None))
    return place.locate(reference or r.Reference(), "Patient")


def _key(name: str | None, text: Json, seed: int) -> int:
    return xxh3_64_intdigest(name.encode() if name else text, seed)


def _version(meta: r.Meta | None) -> tuple[int, float]:
    if not meta:
        return 0, 0.0
    return _counter(meta.version_id), instant(meta.last_updated) if meta.last_updated else 0.0


@lru_cache(2**10)
def _counter(version: str | None) -> int:
    """Zero for a version that is absent, or that is not a counter."""
    return int(version) + 1 if version and version.isdecimal() and len(version) < 10 else 0
