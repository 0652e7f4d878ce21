"""The files of an export. One has its final name only once all of it has come."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx
import msgspec

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import files
from phenorisk.fhir_adapter.bulk.job import ExportFile, Server
from phenorisk.fhir_adapter.bulk.transport import Incomplete, Transport
from phenorisk.fhir_adapter.decoding import FAILURES, decode
from phenorisk.fhir_adapter.resources import OperationOutcome, Unread
from phenorisk.parallel import in_parallel
from phenorisk.progress import track

logger = logging.getLogger(__name__)


class PartialExport(InputError):
    pass


def download(server: Server, listed: list[ExportFile], folder: Path) -> None:
    """Files that are already in the folder stay."""
    names = dict(zip(_names(listed), listed, strict=True))
    have = {}
    for file in folder.iterdir():
        if (name := file.name.partition(".")[0]) in names:
            have[name] = file
        else:
            file.unlink()

    def fetch(name: str) -> Path:
        file = names[name]
        return have.get(name) or server.transport.request(
            "Downloading a file",
            file.url,
            partial(_save, server.transport, file, folder / name),
            tokens=server.tokens if file.needs_token else None,
            headers={"Accept": "application/fhir+ndjson"},
        )

    # Outcomes come first, so that a partial export is refused before hours of downloading.
    outcomes = [fetch(name) for name, file in names.items() if file.is_outcome]
    _require_whole(outcomes)
    records = [name for name, file in names.items() if not file.is_outcome]
    fetched = list(track(in_parallel(fetch, records), "Downloading the export", len(records)))
    # The server vouches for an empty file, which in a folder would be taken for a failed download.
    for spent in (*outcomes, *(path for path in fetched if not any(_lines(path)))):
        spent.unlink()


def _names(listed: list[ExportFile]) -> list[str]:
    """A signature in the query changes each time that the manifest is read, and does not make a new file."""
    places = [file.url.copy_with(query=None) for file in listed]
    distinct = len(set(places)) == len(places)
    urls = places if distinct else [file.url for file in listed]
    return [hashlib.sha256(str(url).encode()).hexdigest()[:24] for url in urls]


def _save(transport: Transport, file: ExportFile, name: Path, response: httpx.Response) -> Path:
    # Gzip is kept as it comes: it takes a tenth of the disk, and its own check shows a cut.
    suffix = ".ndjson.gz" if "gzip" in response.headers.get("Content-Encoding", "") else ".ndjson"
    unfinished = name.with_name(f"unfinished-{name.name}{suffix}")
    with unfinished.open("wb") as saved:
        for part in response.iter_raw():
            transport.require_time()
            saved.write(part)
    try:
        if response.status_code != 200 and (file.resources or response.status_code != 204):
            raise Incomplete(f"HTTP {response.status_code}")
        _require_complete(unfinished, file)
    except Incomplete:
        unfinished.unlink()
        raise
    return unfinished.rename(name.with_suffix(suffix))


def _lines(path: Path) -> Iterator[bytes]:
    for block in files.blocks(path, lambda *_: None):
        data = bytes(block.content)
        yield from filter(bytes.strip, data.split(b"\n")) if block.is_lines else [data]


def _require_complete(path: Path, file: ExportFile) -> None:
    count, last = 0, None
    try:
        for line in _lines(path):
            count, last = count + 1, line
        ending = decode(last) if last else None
    except msgspec.ValidationError:  # whole, though wrong: the reader will name the line
        ending = None
    except (InputError, *FAILURES):
        raise Incomplete("it is cut short, or is not NDJSON") from None
    is_untyped = isinstance(ending, Unread) and not ending.resource_type
    if not file.is_outcome and (is_untyped or (isinstance(ending, OperationOutcome) and ending.failed)):
        raise Incomplete("it ends in an error message")
    if count < (file.resources or 0):
        raise Incomplete(f"it has {count:,} of the {file.resources:,} resources that the manifest promises")


def _require_whole(outcomes: list[Path]) -> None:
    failed: Counter[bool] = Counter(_is_failure(line) for path in outcomes for line in _lines(path))
    if failed[True]:
        raise PartialExport(
            f"The export is partial: the server reports {failed[True]:,} errors, so some records are missing "
            "and nothing was scored. Its log has the cause; if that is a resource type, set bulk_types."
        )
    if failed[False]:
        logger.warning("The server sent %s warnings or notes with the export, and no error.", failed[False])


def _is_failure(line: bytes) -> bool:
    try:
        outcome = decode(line)
    except FAILURES:
        return True
    return not isinstance(outcome, OperationOutcome) or outcome.failed or not outcome.issue
