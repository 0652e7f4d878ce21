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
from phenorisk.fhir_adapter.references import NO_NAME, hashed, url_target
from phenorisk.fhir_adapter.rows import WITHDRAWN, pack_fact, pack_source
from phenorisk.fhir_adapter.statuses import reason_left_out
from phenorisk.fhir_adapter.systems import Systems
from phenorisk.records.layout import UNDATED

_WITHDRAWN = [pack_fact(WITHDRAWN, 0, UNDATED, 0, NO_NAME, NO_NAME)]
_SEEDS: dict[type, int] = {kind: hashed(name) for name, kind in r.KNOWN_TYPES.items()}
_SCOPE_BITS = 2**32 - 1


@dataclass
class Reading:
    """What some of a source's resources hold."""

    rows: bytearray = field(default_factory=bytearray)
    patients: list[PatientCopy] = field(default_factory=list)
    codes: dict[int, bytes] = field(default_factory=dict)
    """As JSON, which crosses between processes far faster than the objects."""
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)


class Reader:
    def __init__(self, systems: Systems) -> None:
        self.reading = Reading()
        self._book = Codebook(systems)
        self._patient_at = lru_cache(2**16)(partial(url_target, kind="Patient"))

    def take(self) -> Reading:
        """What was read since the last call."""
        taken, self.reading = self.reading, Reading()
        taken.codes, self._book.new = self._book.new, {}
        return taken

    def note(self, table: str, rule: str) -> None:
        self.reading.notes[table, rule] += 1

    def add_clinical(self, resource: r.Clinical, text: Json, place: Place) -> None:
        kind = type(resource)
        if reason := reason_left_out(resource):
            self.note(kind.__name__, f"left out: {reason}")
            facts = _WITHDRAWN
        else:
            # A later version with nothing to say still replaces the earlier ones.
            facts = FACTS[kind](resource, place, self._book) or _WITHDRAWN
        subject, server = self._subject(resource, place)
        # The ids in a bundle of `urn:uuid:` entries may be unique in that bundle alone.
        scope = subject & _SCOPE_BITS if place.local_name else place.server
        version, updated = _version(resource.meta)
        source = pack_source(
            _key(resource, text, place), scope, version, updated, subject, server, server != place.server
        )
        rows = self.reading.rows
        for fact in facts:
            rows += source
            rows += fact

    def _subject(self, resource: r.Clinical, place: Place) -> tuple[int, int]:
        reference = resource.subject or resource.patient
        if not reference:
            return NO_NAME, place.server
        url = reference.reference
        if url and url[0] != "#" and not place.renamed:
            name, server = self._patient_at(url)
            return name, server or place.server
        if isinstance(inside := place.contained(resource, reference), r.Patient):
            # A contained Patient has no id that holds outside, but may have the identifier of one that does.
            reference = r.Reference(identifier=next(iter(inside.identifier or ()), None))
        return place.locate(reference, "Patient")

    def add_medication(self, medication: r.Medication, text: Json, place: Place) -> None:
        facts = _WITHDRAWN if reason_left_out(medication) else medication_facts(medication, place, self._book)
        scope = hashed(place.local_name) & _SCOPE_BITS if place.local_name else place.server
        key, version = _key(medication, text, place), _version(medication.meta)
        for name in dict.fromkeys(place.names(medication)):
            for fact in facts:
                self.reading.rows += pack_source(key, scope, *version, name, place.server, False) + fact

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
            key = xxh3_64_intdigest(id_.encode(), _SEEDS[r.KNOWN_TYPES[kind]])
            self.reading.rows += (
                pack_source(key, place.server, 0, updated, NO_NAME, place.server, False) + _WITHDRAWN[0]
            )


def _key(resource: r.Resource, text: Json, place: Place) -> int:
    name = resource.id or place.local_name
    return xxh3_64_intdigest(name.encode() if name else text, _SEEDS[type(resource)])


def _version(meta: r.Meta | None) -> tuple[int, float]:
    if not meta:
        return 0, 0.0
    return _counter(meta.version_id), instant(meta.last_updated) if meta.last_updated else 0.0


@lru_cache(2**10)
def _counter(version: str | None) -> int:
    """Zero for a version that is absent, or that is not a counter."""
    return int(version) + 1 if version and version.isdecimal() and len(version) < 10 else 0
