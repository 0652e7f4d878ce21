"""A whole export in a folder, or an error. One that was interrupted goes on where it stopped."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import msgspec
from filelock import FileLock, Timeout

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import Address, safe_url
from phenorisk.fhir_adapter.bulk.auth import credentials
from phenorisk.fhir_adapter.bulk.download import PartialExport, download
from phenorisk.fhir_adapter.bulk.job import ExportFile, Server
from phenorisk.fhir_adapter.bulk.transport import Refused, open_transport
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.progress import stage

logger = logging.getLogger(__name__)

FINISHED = "phenorisk-export"
# Hidden, so that reading the folder as a source never finds half an export.
_UNFINISHED = ".phenorisk-export"
_EXPIRED_LINK = (400, 401, 403, 404, 410)


class _Progress(msgspec.Struct):
    asked: list[str]
    status_url: str
    started: float


@contextmanager
def exported(address: Address, options: FhirOptions, work: Path) -> Iterator[Path]:
    """The folder of NDJSON files, which no other run replaces while it is in use."""
    folder = options.bulk_dir or work
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / f"{_UNFINISHED}.lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"Another run is using the bulk_dir {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot work in the bulk_dir {folder}: {error.strerror}.") from None
    with lock:
        try:
            with open_transport(options.bulk_timeout_hours) as transport:
                _export(
                    Server(transport, credentials(options, address.base, transport)), address, options, folder
                )
        except OSError as error:
            raise InputError(f"Cannot save the export in {folder}: {error.strerror}.") from None
        yield folder / FINISHED


def _export(server: Server, address: Address, options: FhirOptions, folder: Path) -> None:
    unfinished = folder / _UNFINISHED
    asked = [str(address.kick_off), *options.bulk_types]
    resumed = _resumed(server, unfinished, asked, options.bulk_timeout_hours)
    status, listed = resumed or (_started(server, address, options, unfinished, asked), None)
    try:
        _download(server, status, listed or _files(server, status), unfinished / "files")
    except (InputError, KeyboardInterrupt) as error:
        # An export that will not be resumed is ended, since many servers allow a client only one.
        if isinstance(error, PartialExport) or not options.bulk_dir:
            shutil.rmtree(unfinished)
            server.release(status)
        raise
    # The old export is moved away whole: one that was half deleted could be read as complete.
    if (folder / FINISHED).exists():
        (folder / FINISHED).rename(unfinished / f"replaced-{time.time_ns()}")
    (unfinished / "files").rename(folder / FINISHED)
    shutil.rmtree(unfinished)
    server.release(status)


def _resumed(
    server: Server, unfinished: Path, asked: list[str], hours: float
) -> tuple[httpx.URL, list[ExportFile]] | None:
    try:
        progress = msgspec.json.decode((unfinished / "progress.json").read_bytes(), type=_Progress)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    if (
        progress.asked != asked
        or time.time() - progress.started > hours * 3600
        or not (unfinished / "files").exists()
    ):
        return None
    logger.info("Resuming the export that was interrupted.")
    status = safe_url(progress.status_url)
    try:
        return status, _files(server, status)
    except Refused as error:
        if error.status in (0, 502, 503, 504):  # the server is away, and the export may still be there
            raise
        logger.info("The server no longer has it. Starting another.")
        return None


def _started(
    server: Server, address: Address, options: FhirOptions, unfinished: Path, asked: list[str]
) -> httpx.URL:
    if unfinished.exists():
        shutil.rmtree(unfinished)
    for folder in (unfinished, unfinished / "files"):
        folder.mkdir(mode=0o700)
    status = server.kick_off(address, options.bulk_types)
    (unfinished / "progress.json").write_bytes(
        msgspec.json.encode(_Progress(asked, str(status), time.time()))
    )
    return status


def _files(server: Server, status: httpx.URL) -> list[ExportFile]:
    with stage("Waiting for the export"):
        return server.files(status)


def _download(server: Server, status: httpx.URL, listed: list[ExportFile], folder: Path) -> None:
    """Signed links expire. The manifest has new ones, which are tried for as long as that gets more files."""
    have = -1
    while True:
        try:
            return download(server, listed, folder)
        except Refused as error:
            had, have = have, sum(1 for _ in folder.iterdir())
            if error.status not in _EXPIRED_LINK or have <= had:
                raise
        listed = _files(server, status)
