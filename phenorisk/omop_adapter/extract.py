"""An OMOP source in, a snapshot out."""

from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.omop_adapter.cdm import CONDITIONS, EVENT_TABLES
from phenorisk.omop_adapter.codings import describe
from phenorisk.omop_adapter.events import EventReader, RowCoding
from phenorisk.omop_adapter.people import read_people
from phenorisk.omop_adapter.reader import Cdm
from phenorisk.omop_adapter.source import Only
from phenorisk.omop_adapter.vocabulary import open_vocabulary
from phenorisk.progress import stage
from phenorisk.records.layout import SourceCode
from phenorisk.records.snapshot import Snapshot
from phenorisk.records.writer import SnapshotWriter
from phenorisk.vocabularies.links import SiteVocabulary

_PERIOD_START, _PERIOD_END = "observation_period_start_date", "observation_period_end_date"


def extract(cdm: Cdm, folder: Path, shard_size: int, person_id: int | None = None) -> Snapshot:
    """For one person, to whom a finished scorecard is applied, the vocabulary's links are not read."""
    for table in ("person", CONDITIONS.name):
        if not cdm.has(table):
            raise InputError(f"The table {cdm.source.place(table)} is missing.")
    if unknown := set(cdm.options.source_vocabularies).difference(table.name for table in EVENT_TABLES):
        raise InputError(f"source_vocabularies names {min(unknown)}, which is not one of the event tables.")
    only = None if person_id is None else Only("person_id", [person_id])
    with stage("Reading person"):
        people, notes = read_people(cdm, only)
        writer = SnapshotWriter(folder, people, shard_size, notes)
        for batch in cdm.read(
            "observation_period",
            {"person_id": "id", _PERIOD_START: "date", _PERIOD_END: "date"},
            [["person_id"], [_PERIOD_START], [_PERIOD_END]],
            only,
        ):
            writer.add_periods("observation_period", *batch.columns)
    events = EventReader(cdm, writer, only)
    for event_table in EVENT_TABLES:
        with stage(f"Reading {event_table.name}"):
            events.read(event_table)
    with stage("Reading the vocabulary"):
        codes, vocabulary = _look_up(cdm, list(events.codings), with_links=only is None)
    return writer.finish(codes, vocabulary)


def _look_up(cdm: Cdm, rows: list[RowCoding], *, with_links: bool) -> tuple[list[SourceCode], SiteVocabulary]:
    ids = {id_ for row in rows for id_ in (row.concept_id, row.source_concept_id, row.history_of)}
    with open_vocabulary(cdm, None if with_links else ids) as vocabulary:
        concepts = vocabulary.concepts(ids)
        codes = [describe(row, concepts, cdm.options.source_vocabularies.get(row.table.name)) for row in rows]
        if not with_links:
            return codes, SiteVocabulary()
        in_use = {coding for code in codes for coding in code.codings}
        used_ids = [id_ for id_, concept in concepts.items() if concept.code in in_use]
        return codes, vocabulary.reached_from(
            used_ids, in_use - {concept.code for concept in concepts.values()}
        )
