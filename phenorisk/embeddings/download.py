"""One file over HTTP: resumed where it stopped, and given its name only once it is whole and checked."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from phenorisk.errors import InputError
from phenorisk.progress import track

_CHUNK = 2**16
_PAUSES_SECONDS = (0.2, 1, 4)
_PASSING = (429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Remote:
    url: str
    name: str
    algorithm: str = "sha256"
    checksum: str | None = None


def download(client: httpx.Client, remote: Remote, folder: Path) -> Path:
    file = folder / remote.name
    part, version = (folder / f"{remote.name}.{suffix}" for suffix in ("part", "version"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if file.exists() and _matches(file, remote):
            return file
        _transfer_patiently(client, remote, part, version)
        version.unlink(missing_ok=True)
        if not _matches(part, remote):
            part.unlink()
            raise InputError(f"{remote.name} arrived with the wrong checksum, and was deleted. Try again.")
        return part.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None


def _matches(file: Path, remote: Remote) -> bool:
    if not remote.checksum:
        return True
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, remote.algorithm).hexdigest() == remote.checksum.lower()


def _transfer_patiently(client: httpx.Client, remote: Remote, part: Path, version: Path) -> None:
    for pause in (*_PAUSES_SECONDS, None):
        try:
            _transfer(client, remote, part, version)
            return
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.status_code not in _PASSING
            if refused or pause is None:
                raise InputError(
                    f"Cannot download {remote.name}: {cause_of(error)}. Run again to resume."
                ) from None
            time.sleep(pause)


def cause_of(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"the server answered {error.response.status_code}"
    return str(error).rstrip(".") or type(error).__name__


def _transfer(client: httpx.Client, remote: Remote, part: Path, version: Path) -> None:
    # Bytes are only added to a part if something will show that they are of the same file.
    known = version.read_text() if version.exists() else ""
    have = part.stat().st_size if part.exists() and (known or remote.checksum) else 0
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers |= {"Range": f"bytes={have}-"} | ({"If-Range": known} if known else {})
    with client.stream("GET", remote.url, headers=headers) as response:
        continues = response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if response.status_code in (206, 416) and not continues:
            part.unlink(missing_ok=True)
            raise httpx.RemoteProtocolError("the server cannot resume there")
        response.raise_for_status()
        if "text/html" in response.headers.get("Content-Type", ""):
            raise InputError(
                f"The server sent a web page in place of {remote.name}. The file may have moved."
            )
        with part.open("ab" if response.status_code == 206 else "wb") as stream:
            version.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified", ""))
            chunks = -(-int(response.headers.get("Content-Length", 0)) // _CHUNK)
            stream.writelines(track(response.iter_bytes(_CHUNK), remote.name, chunks or None))
