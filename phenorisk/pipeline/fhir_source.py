"""A snapshot of a FHIR source, from files or a Bulk Data server, with an Athena download if one is named."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import extract as fhir
from phenorisk.omop_adapter.reader import open_cdm
from phenorisk.omop_adapter.vocabulary import open_vocabulary
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.records.snapshot import Snapshot
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import SiteVocabulary


def extract_fhir(settings: Settings, work: Path, person_id: int | None) -> Snapshot:
    """For one person, to whom a finished scorecard is applied, the vocabulary is not read."""
    location = settings.require("fhir")
    with ExitStack() as stack:
        athena = settings.athena if person_id is None else None
        look_up = stack.enter_context(_athena(athena, settings, work)) if athena else fhir.no_vocabulary
        if "://" in location:
            from phenorisk.fhir_adapter.bulk.address import address
            from phenorisk.fhir_adapter.bulk.export import exported

            server = address(location)
            source = stack.enter_context(exported(server, settings, work))
            settings = settings.model_copy(update={"fhir_base": settings.fhir_base or server.base})
        elif not (source := Path(location).expanduser()).exists():
            raise InputError(
                f"{source} is neither a file or folder that exists, nor a URL like https://ehr.example.org/fhir."
            )
        return fhir.extract(source, settings, work / "snapshot", settings.shard_size, look_up, person_id)


@contextmanager
def _athena(path: Path, settings: Settings, work: Path) -> Iterator[fhir.LookUp]:
    """It is opened first, so that a wrong path is found before hours of exporting."""
    if not path.expanduser().exists():
        raise InputError(f"The Athena download {path} does not exist.")
    with open_cdm(str(path), settings, work) as cdm:
        if not cdm.has("concept"):
            raise InputError(f"{path} is not an Athena download: it has no CONCEPT table.")

        def look_up(codes: Collection[Code]) -> SiteVocabulary:
            with stage("Reading the vocabulary"), open_vocabulary(cdm) as vocabulary:
                return vocabulary.reached_from((), codes)

        yield look_up
