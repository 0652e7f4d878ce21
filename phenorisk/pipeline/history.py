"""`runs`: the stored runs, held against the source as it is now if the settings name one."""

import pyarrow as pa

from phenorisk.omop_adapter.people import read_people
from phenorisk.omop_adapter.reader import open_cdm
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.settings import Settings
from phenorisk.results.history import StoredRun, list_runs
from phenorisk.results.reloads import note_reload


def people_today(settings: Settings) -> pa.Table:
    """Each person_id and source_id. Of an OMOP source, no events are read."""
    settings.require_source()
    with private_folder(settings) as work:
        if settings.fhir:
            return extract(settings, work).people(["person_id", "source_id"])
        with open_cdm(settings.require("omop"), settings, work) as cdm:
            return read_people(cdm, None)[0].select(["person_id", "source_id"])


def verify(settings: Settings) -> list[StoredRun]:
    target = destination(settings)
    note_reload(target, people_today(settings))
    return list_runs(target)
