"""The public keys of one issuer of tokens, from a JWKS that the settings name."""

import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import httpx
import jwt

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import safe_url

log = logging.getLogger(__name__)

# How long a withdrawn key may go on working, and how often an unknown key id may cause a fetch.
FRESH_SECONDS, RETRY_SECONDS = 300, 10
_TIMEOUT_SECONDS, _LEAST_RSA_BITS = 5, 2048
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]


@dataclass(frozen=True)
class Key:
    id: str | None
    public: Any
    algorithms: list[str]
    """The one that the key names, or else any of those that are accepted."""


class KeySet:
    def __init__(self, location: str) -> None:
        self.location = location
        self._lock = anyio.Lock()
        self._keys = self._read()
        self._read_at = self._tried_at = time.monotonic()

    async def key(self, key_id: object) -> Key | None:
        if self._is_stale or not self._find(key_id):
            async with self._lock:
                await self._refresh()
        return None if self._is_stale else self._find(key_id)

    @property
    def _is_stale(self) -> bool:
        return time.monotonic() - self._read_at > FRESH_SECONDS

    def _find(self, key_id: object) -> Key | None:
        fitting = [key for key in self._keys if key_id in (None, key.id)]
        return fitting[0] if len(fitting) == 1 else None

    async def _refresh(self) -> None:
        if time.monotonic() - self._tried_at < RETRY_SECONDS:
            return
        try:
            self._keys = await anyio.to_thread.run_sync(self._read)
            self._read_at = time.monotonic()
        except InputError as error:
            log.warning("%s", error)
        self._tried_at = time.monotonic()

    def _read(self) -> list[Key]:
        try:
            if "://" in self.location:
                url = private_url(self.location, "A JWKS URL")
                text = httpx.get(url, timeout=_TIMEOUT_SECONDS).raise_for_status().content
            else:
                text = Path(self.location).read_bytes()
            signing = [key for written in json.loads(text)["keys"] if (key := _signing(written))]
        except (OSError, httpx.HTTPError, ValueError, AttributeError, TypeError, KeyError) as error:
            raise InputError(f"Cannot read keys from {self.location} ({type(error).__name__}).") from None
        if not signing:
            raise InputError(
                f"{self.location} has no signing key: EC, or RSA of {_LEAST_RSA_BITS:,} bits or more."
            )
        if any(hasattr(key.public, "private_bytes") for key in signing):
            raise InputError(f"{self.location} holds a private key. Give the issuer's public keys.")
        return signing


def _signing(written: dict[str, Any]) -> Key | None:
    if written.get("kty") not in ("RSA", "EC") or written.get("use") == "enc":
        return None
    try:
        key = jwt.PyJWK(written)
    except jwt.PyJWTError:
        return None
    if key.key_type == "RSA" and key.key.key_size < _LEAST_RSA_BITS:
        return None
    return Key(key.key_id, key.key, [name for name in _ALGORITHMS if written.get("alg") in (None, name)])


def private_url(text: str, what: str) -> httpx.URL:
    try:
        if not (url := safe_url(text)).userinfo:
            return url
    except InputError:
        pass
    raise InputError(f"{what} must start with https:// unless it is on loopback, and hold no password.")
