"""One patient's Bundle as records, in memory: the same steps as the batch, with no files."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import rows
from phenorisk.fhir_adapter.documents import NEXT_PAGE, REPORTED_ERROR
from phenorisk.fhir_adapter.linking import Linker
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.fhir_adapter.people import Notes, People, find_people
from phenorisk.fhir_adapter.piles import InMemory
from phenorisk.fhir_adapter.problems import Skips
from phenorisk.fhir_adapter.workers import Job
from phenorisk.records.layout import NEVER, UNDATED, CodeUse, Note, SourceCode, identities
from phenorisk.records.lifetime import within_life
from phenorisk.records.snapshot import Shard
from phenorisk.vocabularies.codes import Domain

# Far more than one person's record holds.
MOST_PATIENTS = 100


@dataclass(frozen=True)
class BundleRecords:
    """What a snapshot of the Bundle would hold, in the forms that scoring takes."""

    shard: Shard
    source_ids: list[str]
    """The Patient id of each person. A caller that expects one person checks that there is one."""
    codes: list[CodeUse]
    notes: list[Note]

    @property
    def clinical_codes(self) -> list[CodeUse]:
        return [use for use in self.codes if use.code.domain is not Domain.VISIT]

    @property
    def identities(self) -> NDArray[np.int32]:
        return identities(self.clinical_codes)

    @property
    def is_partial(self) -> bool:
        """It is one page of several, or holds an error: not a record to score."""
        return any((note.table, note.rule) in (NEXT_PAGE, REPORTED_ERROR) for note in self.notes)


def read_bundle(bundle: bytes, options: FhirOptions) -> BundleRecords:
    """Also takes a CDS Hooks request, for its prefetch. Nothing is skipped: any fault is an InputError."""
    documents = Job(options.code_systems, options.fhir_base, options.strict).documents()
    outcome = documents.read_document(bundle)
    if outcome.untyped:
        outcome.problems.append((outcome.first_untyped, "has no resourceType"))
    for line, complaint in outcome.problems:
        raise InputError(f"The Bundle, line {line}: the record {complaint}.")
    reading, skips = documents.reader.take(), Skips(0)
    if len(reading.patients) > MOST_PATIENTS:
        raise InputError(f"The Bundle has more than {MOST_PATIENTS} Patient resources.")
    people = find_people(reading.patients, options.fhir_base, reading.notes, skips)
    by_key = InMemory("key")
    by_key.add(rows.from_bytes(reading.rows))
    linker = Linker(people, reading.codes, InMemory, reading.notes, skips)
    parts = list(linker.events(by_key))
    events = rows.joined([part for part, _ in parts])
    used, code = np.unique(
        np.concatenate([np.zeros(0, np.intp), *(code for _, code in parts)]), return_inverse=True
    )
    codes = sorted(linker.codes[number] for number in used)
    position = {one: number for number, one in enumerate(codes)}
    code = np.array([position[linker.codes[number]] for number in used], np.intp)[code]
    observed_from = np.full(len(people.patients), NEVER, np.int32)
    person, start, _ = linker.periods()
    observed_from[person] = start
    return _records(people, observed_from, codes, code, events, reading.notes)


def _records(
    people: People,
    observed_from: NDArray[np.int32],
    codes: list[SourceCode],
    code: NDArray[np.intp],
    events: rows.Rows,
    notes: Notes,
) -> BundleRecords:
    person = events["person"]
    is_diagnosis = np.array([one.domain is Domain.DIAGNOSIS for one in codes], bool)
    kept, undated, _ = within_life(
        events["day"], people.birth[person], people.death[person], is_diagnosis[code]
    )
    columns = np.stack([person, code, np.where(undated, UNDATED, events["day"]), events["flag"]])[:, kept]
    per_code = np.bincount(code[kept], minlength=len(codes)).tolist()
    columns = columns[:, np.lexsort(columns[::-1])]
    whose, code_id, day, flag = columns[:, np.diff(columns, prepend=-1).any(axis=0)].astype(np.int32)
    people_with = Counter(number for _, number in set(zip(whose.tolist(), code_id.tolist(), strict=True)))
    sex = np.array([patient.sex for patient in people.patients], np.int8)
    bounds = np.searchsorted(whose, np.arange(len(sex) + 1)).astype(np.int32)
    return BundleRecords(
        Shard(
            people.person_id,
            sex,
            people.birth,
            people.death,
            observed_from,
            bounds,
            code_id,
            day,
            flag.astype(np.int8),
        ),
        [patient.id for patient in people.patients],
        [CodeUse(one, per_code[number], people_with[number]) for number, one in enumerate(codes)],
        [Note(table, rule, count) for (table, rule), count in sorted(notes.items()) if count],
    )
