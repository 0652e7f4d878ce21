"""FHIR files in, a snapshot out."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import files, rows
from phenorisk.fhir_adapter.linking import OTHER_SERVER, Linker
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.fhir_adapter.patients import PatientCopy
from phenorisk.fhir_adapter.people import Notes, People, find_people
from phenorisk.fhir_adapter.piles import OnDisk, Piles
from phenorisk.fhir_adapter.problems import Skips, refuse_gaps
from phenorisk.fhir_adapter.tally import Tally
from phenorisk.fhir_adapter.workers import TASK_BYTES, Job, read_blocks
from phenorisk.progress import stage, track
from phenorisk.records.layout import NEVER, PEOPLE, SourceCode
from phenorisk.records.snapshot import Snapshot
from phenorisk.records.writer import SnapshotWriter
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import SiteVocabulary

logger = logging.getLogger(__name__)

# About 150,000 rows, or 10 MB, in each pile.
_INPUT_BYTES_PER_PILE = 2**27
_MAX_PILES = 2**14
# A FHIR record can have thousands of observations, and a shard is sorted in memory.
_EVENTS_PER_SHARD = 2**20

LookUp = Callable[[Collection[Code]], SiteVocabulary]


def no_vocabulary(_: Collection[Code]) -> SiteVocabulary:
    return SiteVocabulary()


def extract(
    source: Path,
    options: FhirOptions,
    folder: Path,
    shard_size: int,
    look_up: LookUp = no_vocabulary,
    person_id: int | None = None,
) -> Snapshot:
    """`folder` is made inside one that is private, since working files go beside it."""
    listed = files.list_files(source)
    size = files.unpacked_size(listed)
    notes: Notes = Counter()
    skips = Skips(options.max_skipped, report_all=options.strict)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        piles = partial(OnDisk, Path(scratch), min(1 + size // _INPUT_BYTES_PER_PILE, _MAX_PILES))
        by_key, tally = piles("key"), Tally(notes, skips)
        patients, codes = _read(listed, size, options, by_key, tally)
        if not tally.resources and not skips.count:
            raise InputError(f"{source} holds no FHIR resources in JSON or NDJSON.")
        people = find_people(patients, options.fhir_base, notes, skips)
        linker = Linker(people, codes, piles, notes, skips)
        wanted = np.full(len(people.patients), True) if person_id is None else people.person_id == person_id
        shard_size = min(shard_size, 1 + len(wanted) * _EVENTS_PER_SHARD // max(by_key.rows, 1))
        writer = SnapshotWriter(folder, _people_table(people).filter(wanted), shard_size)
        with stage("Linking FHIR resources"):
            used = _write(linker, by_key, people.person_id, writer)
    skips.close()
    refuse_gaps(tally.gaps() + linker.gaps(), options.allow_partial)
    for (table, rule), count in notes.items():
        writer.note(table, rule, count)
        if count and rule == OTHER_SERVER:
            logger.warning("%s (%s): %s.", table, f"{count:,}", rule)
    return writer.finish(used, look_up({coding for code in used for coding in code.codings}))


def _read(
    listed: list[Path], size: int, options: FhirOptions, by_key: Piles, tally: Tally
) -> tuple[list[PatientCopy], dict[int, bytes]]:
    patients: list[PatientCopy] = []
    codes: dict[int, bytes] = {}
    blocks = (block for file in listed for block in files.blocks(file, tally.pass_over))
    job = Job(options.code_systems, options.fhir_base, options.strict)
    with closing(read_blocks(blocks, job, size)) as results:
        for reading, outcomes in track(results, "Reading FHIR resources", 1 + size // TASK_BYTES):
            for file, outcome in outcomes:
                tally.add(file, outcome)
            by_key.add(rows.from_bytes(reading.rows))
            patients += reading.patients
            codes |= reading.codes
            tally.notes.update(reading.notes)
    tally.end_file()
    return patients, codes


def _write(
    linker: Linker, by_key: Piles, person_id: NDArray[np.int64], writer: SnapshotWriter
) -> list[SourceCode]:
    """Gives the codes that some event has. A Medication that nobody takes has a code too."""
    position = np.full(len(linker.codes), -1)
    used: list[SourceCode] = []
    for events, code in linker.events(by_key):
        new = np.unique(code[position[code] < 0])
        position[new] = len(used) + np.arange(len(new))
        used += [linker.codes[number] for number in new]
        whose = pa.array(person_id[events["person"]])
        writer.add_events("any", whose, _dates(events["day"]), position[code], events["flag"])
    person, start, end = linker.periods()
    writer.add_periods("Encounter", pa.array(person_id[person]), _dates(start), _dates(end))
    return used


def _dates(days: NDArray[np.int32]) -> pa.Array:
    return pa.array(np.ascontiguousarray(days), mask=days == NEVER).view(pa.date32())


def _people_table(people: People) -> pa.Table:
    texts = ([getattr(patient, name) for patient in people.patients] for name in ("race", "ethnicity", "id"))
    sex = np.array([patient.sex for patient in people.patients], np.int8)
    return pa.table(
        [people.person_id, sex, _dates(people.birth), _dates(people.death), *texts], schema=PEOPLE
    )
