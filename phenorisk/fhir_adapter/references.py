"""References, reduced to the hash of a name and the hash of a server. Nothing is ever fetched."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import parse_qs

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from phenorisk.fhir_adapter.resources import KNOWN_TYPES, Identifier, Reference

NO_NAME = 0
UNKNOWN_SERVER = 0
_URL = re.compile(
    r"(?:(?P<base>[a-zA-Z]+://[^?]*?)/|/)?(?P<type>[A-Z][A-Za-z]+)"
    r"(?:/(?P<id>[^/?]+)(?:/_history/[^/]+)?/?|\?(?P<query>.*))"
)
_NOT_PART_OF_A_BASE = re.compile(r"^\w+://|:(?:80|443)(?=/|$)|/+$")


def hashed(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


def plain_base(base: str | None) -> str:
    return _NOT_PART_OF_A_BASE.sub("", (base or "").lower())


@lru_cache(2**10)
def server_number(base: str | None) -> int:
    return (xxh32_intdigest(plain_base(base).encode()) or 1) if base else UNKNOWN_SERVER


def split(url: str) -> tuple[str | None, str | None, str | None]:
    """The base, resource type and name in a reference or fullUrl, each where it has one."""
    if url.startswith("urn:"):
        return None, None, url.removeprefix("urn:uuid:")
    kind, _, id_ = url.partition("/")
    if kind in KNOWN_TYPES and id_ and "/" not in id_:  # as most are, and far quicker than the pattern
        return None, kind, id_
    parts = _URL.fullmatch(url)
    if not parts:
        return None, None, url
    if parts["id"]:
        return parts["base"], parts["type"], parts["id"]
    query = parse_qs(parts["query"])
    if identifier := query.get("identifier"):
        system, _, value = identifier[0].rpartition("|")
        return parts["base"], parts["type"], f"{system}|{value}"
    return parts["base"], parts["type"], query.get("_id", [None])[0]


def identifier_names(identifiers: Iterable[Identifier] | None) -> list[int]:
    return [hashed(f"{one.system or ''}|{one.value}") for one in identifiers or () if one.value]


def url_target(url: str, kind: str) -> tuple[int, int]:
    base, stated_kind, name = split(url)
    return (hashed(name) if name and stated_kind in (kind, None) else NO_NAME), server_number(base)


def target(reference: Reference, kind: str) -> tuple[int, int]:
    """The name and server of the resource of that kind to which it points."""
    if reference.reference:
        return url_target(reference.reference, kind)
    names = identifier_names([reference.identifier] if reference.identifier else None)
    return (names[0] if names else NO_NAME), UNKNOWN_SERVER
