"""Where ClinVec, ClinGraph and PheMap are published."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx

from phenorisk.embeddings.clingraph import EDGES_NAME, NODES_NAME, VECTORS_PATTERN
from phenorisk.embeddings.download import Remote, cause_of, download
from phenorisk.errors import InputError

_DATAVERSE = "https://dataverse.harvard.edu"
_DATASET = "doi:10.7910/DVN/Z6H1A8"
_PHEWAS_CATALOG = "https://phewascatalog.org"
PHEMAP_NAME = "PheMap_Mapped_Terminologies_1.1.csv"
_ON_DATAVERSE = {"clinvec": (NODES_NAME, VECTORS_PATTERN), "clingraph": (NODES_NAME, EDGES_NAME)}


def fetch(release: str, folder: Path, server: str | None, sha256: str | None) -> dict[Path, bool]:
    """Each file, and whether there was a checksum to hold it to. PheMap publishes none."""
    server = server and server.rstrip("/")
    if server and not re.fullmatch(r"https?://[\w.\[\]:@-]+(/\S*)?", server):
        raise InputError("--server must be an http or https address.")
    with httpx.Client(follow_redirects=True, timeout=60) as client:
        if release == "phemap":
            url = f"{server or _PHEWAS_CATALOG}/files/phemap/{PHEMAP_NAME}"
            remotes = [Remote(url, PHEMAP_NAME, checksum=sha256)]
        elif release in _ON_DATAVERSE:
            remotes = _looked_up(client, server or _DATAVERSE, _ON_DATAVERSE[release])
        else:
            raise InputError(f"There is no release {release!r}. Give clinvec, clingraph or phemap.")
        return {download(client, remote, folder): bool(remote.checksum) for remote in remotes}


def _looked_up(client: httpx.Client, server: str, patterns: tuple[str, ...]) -> list[Remote]:
    """By name: a file's id changes whenever it is uploaded again."""
    try:
        answer = client.get(f"{server}/api/datasets/:persistentId/", params={"persistentId": _DATASET})
        listed = answer.raise_for_status().json()["data"]["latestVersion"]["files"]
        remotes = [_remote(server, entry["dataFile"]) for entry in listed]
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InputError(f"Cannot list the files of {_DATASET}: {cause_of(error)}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"The server's list of the files of {_DATASET} is not in Dataverse's form."
        ) from None
    # The name becomes a path here, so it may not hold a separator.
    plain = [remote for remote in remotes if re.fullmatch(r"[\w.-]+", remote.name)]
    wanted = {
        pattern: [remote for remote in plain if fnmatchcase(remote.name, pattern)] for pattern in patterns
    }
    if missing := [pattern for pattern, found in wanted.items() if not found]:
        raise InputError(f"The latest version of {_DATASET} has no file {missing[0]}.")
    return [remote for found in wanted.values() for remote in found]


def _remote(server: str, file: dict[str, Any]) -> Remote:
    """Dataverse converts tables to .tab files. The name and checksum that we know are the original's."""
    original = file.get("originalFileName")
    url = f"{server}/api/access/datafile/{int(file['id'])}" + ("?format=original" if original else "")
    checksum = file.get("checksum") or {"type": "MD5", "value": file["md5"]}
    algorithm = {"MD5": "md5", "SHA-1": "sha1", "SHA-256": "sha256", "SHA-512": "sha512"}[checksum["type"]]
    return Remote(url, original or file["filename"], algorithm, str(checksum["value"]))
