"""The first step of every job: from the source that the settings name to a snapshot."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.omop_adapter import extract as omop
from phenorisk.omop_adapter.reader import open_cdm
from phenorisk.omop_adapter.vocabulary import open_vocabulary
from phenorisk.pipeline import workspace
from phenorisk.pipeline.fhir_source import extract_fhir
from phenorisk.pipeline.settings import Settings
from phenorisk.records.snapshot import Snapshot
from phenorisk.vocabularies.links import SiteVocabulary


def private_folder(settings: Settings) -> AbstractContextManager[Path]:
    """For patient data: open to its owner only, and removed however the job ends."""
    return workspace.temporary(settings.work_dir)


def extract(settings: Settings, work: Path, person_id: int | None = None) -> Snapshot:
    settings.require_source()
    keep = settings.keep_snapshot if person_id is None else None
    if keep and (keep.exists() or not keep.parent.is_dir()):
        raise InputError(f"keep_snapshot must name a new folder inside one that exists, unlike {keep}.")
    if settings.fhir:
        snapshot = extract_fhir(settings, work, person_id)
    else:
        with open_cdm(settings.require("omop"), settings, work) as cdm:
            snapshot = omop.extract(cdm, work / "snapshot", settings.shard_size, person_id)
    if keep:
        keep.mkdir(mode=0o700)
        shutil.copytree(snapshot.folder, keep, dirs_exist_ok=True)
    return snapshot


def site_vocabulary(settings: Settings) -> SiteVocabulary:
    """What the site's codes reach; of an Athena download, the diagnoses and ingredients."""
    with private_folder(settings) as work, open_cdm(settings.require("omop"), settings, work) as cdm:
        if cdm.has("person") or not cdm.has("concept"):
            return omop.extract(cdm, work / "snapshot", settings.shard_size).vocabulary
        with open_vocabulary(cdm) as vocabulary:
            return vocabulary.core()
