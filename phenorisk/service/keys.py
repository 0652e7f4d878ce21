"""The public keys of one issuer of tokens, from a JWKS that the settings name."""

import json
import logging
import time
from pathlib import Path

import anyio
import httpx
import jwt

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import safe_url

log = logging.getLogger(__name__)

# How long a withdrawn key may go on working, and how often an unknown key id may cause a fetch.
FRESH_SECONDS, RETRY_SECONDS = 300, 10
_TIMEOUT_SECONDS = 5


class KeySet:
    def __init__(self, location: str) -> None:
        self.location = location
        self._lock = anyio.Lock()
        self._keys = self._read()
        self._read_at = self._tried_at = time.monotonic()

    async def key(self, key_id: object) -> jwt.PyJWK | None:
        if self._is_stale or not self._find(key_id):
            async with self._lock:
                await self._refresh()
        return None if self._is_stale else self._find(key_id)

    @property
    def _is_stale(self) -> bool:
        return time.monotonic() - self._read_at > FRESH_SECONDS

    def _find(self, key_id: object) -> jwt.PyJWK | None:
        fitting = [key for key in self._keys if key_id in (None, key.key_id)]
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

    def _read(self) -> list[jwt.PyJWK]:
        try:
            if "://" in self.location:
                url = private_url(self.location, "A JWKS URL")
                text = httpx.get(url, timeout=_TIMEOUT_SECONDS).raise_for_status().content
            else:
                text = Path(self.location).read_bytes()
            keys = jwt.PyJWKSet.from_dict(json.loads(text)).keys
        except (OSError, httpx.HTTPError, ValueError, AttributeError, TypeError, jwt.PyJWTError) as error:
            raise InputError(f"Cannot read keys from {self.location} ({type(error).__name__}).") from None
        signing = [key for key in keys if key.key_type in ("RSA", "EC") and key.public_key_use != "enc"]
        if not signing:
            raise InputError(f"{self.location} has no RSA or EC signing key.")
        if any(hasattr(key.key, "private_bytes") for key in signing):
            raise InputError(f"{self.location} holds a private key. Give the issuer's public keys.")
        return signing


def private_url(text: str, what: str) -> httpx.URL:
    try:
        if not (url := safe_url(text)).userinfo:
            return url
    except InputError:
        pass
    raise InputError(f"{what} must start with https:// unless it is on loopback, and hold no password.")
