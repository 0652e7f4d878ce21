"""SMART Backend Services: a signed assertion for a short-lived access token."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import httpx
import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import safe_url
from phenorisk.fhir_adapter.bulk.transport import Refused, Transport, decoded
from phenorisk.fhir_adapter.options import FhirOptions

# The limit is five minutes by the server's clock, which may be behind ours.
ASSERTION_SECONDS = 240
_USUAL_TOKEN_SECONDS = 300
_JSON = {"Accept": "application/json"}


@dataclass(frozen=True)
class Key:
    id: str
    algorithm: str
    private: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey = field(repr=False)


class _Configuration(msgspec.Struct):
    token_endpoint: str


class _Token(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    """What a header can carry."""
    expires_in: float | None = None


def read_key(file: Path, key_id: str | None) -> Key:
    try:
        text = file.read_bytes()
        key, kid = (
            (load_pem_private_key(text, None), key_id) if b"-----BEGIN" in text else _from_jwk(text, key_id)
        )
    except OSError as error:
        # No path in the message, in case the key itself was given.
        raise InputError(f"Cannot read bulk_key_file: {error.strerror}.") from None
    except (ValueError, TypeError, AttributeError, StopIteration, UnsupportedAlgorithm, jwt.PyJWTError):
        raise InputError(f"{file} holds no unencrypted private key, as PEM or a JWK, with that id.") from None
    if not kid:
        raise InputError("Set bulk_key_id to the id under which the server knows the key.")
    if isinstance(key, rsa.RSAPrivateKey):
        return Key(kid, "RS384", key)
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP384R1):
        return Key(kid, "ES384", key)
    raise InputError(f"{file} is neither an RSA nor a P-384 key, which SMART requires.")


def _from_jwk(text: bytes, key_id: str | None) -> tuple[object, str | None]:
    found = json.loads(text)
    private = next(
        key for key in found.get("keys", [found]) if "d" in key and key_id in (None, key.get("kid", key_id))
    )
    return jwt.PyJWK(private).key, key_id or private.get("kid")


def credentials(options: FhirOptions, base: str, transport: Transport) -> "AccessTokens | None":
    """None for a server that needs none."""
    if not (options.bulk_client_id or options.bulk_key_file):
        return None
    if not (options.bulk_client_id and options.bulk_key_file):
        raise InputError("Set both bulk_client_id and bulk_key_file, or neither.")
    key = read_key(options.bulk_key_file, options.bulk_key_id)
    endpoint = options.bulk_token_url or _discovered(base, transport)
    return AccessTokens(transport, endpoint, options.bulk_client_id, key, options.bulk_scope)


def _discovered(base: str, transport: Transport) -> str:
    url = httpx.URL(f"{base}/.well-known/smart-configuration")
    try:
        take = partial(decoded, kind=_Configuration)
        endpoint = transport.request(
            "Reading the SMART configuration", url, take, headers=_JSON
        ).token_endpoint
    except Refused as error:
        raise InputError(f"{error} Check the URL, or set bulk_token_url.") from None
    safe_url(endpoint, url)
    return endpoint


class AccessTokens:
    def __init__(self, transport: Transport, endpoint: str, client_id: str, key: Key, scope: str) -> None:
        self._transport, self._endpoint, self._url = transport, endpoint, safe_url(endpoint)
        self._client_id, self._key, self._scope = client_id, key, scope
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def current(self, refused: str | None = None) -> str:
        """A new one if the old one is about to expire, or is the one that was refused."""
        with self._lock:
            now = time.monotonic()
            if not self._token or self._token == refused or now >= self._renew_at:
                granted = self._granted()
                seconds = _USUAL_TOKEN_SECONDS if granted.expires_in is None else granted.expires_in
                self._token, self._renew_at = granted.access_token, now + 0.8 * seconds
            return self._token

    def _granted(self) -> _Token:
        try:
            return self._transport.request(
                "Asking for an access token",
                self._url,
                partial(decoded, kind=_Token),
                method="POST",
                headers=_JSON,
                form=self._form,
            )
        except Refused as error:
            raise InputError(f"{error} Check bulk_client_id, bulk_key_id and bulk_scope.") from None

    def _form(self) -> dict[str, str]:
        claims = {
            "iss": self._client_id,
            "sub": self._client_id,
            "aud": self._endpoint,
            "exp": int(time.time()) + ASSERTION_SECONDS,
            "jti": str(uuid.uuid4()),
        }
        return {
            "grant_type": "client_credentials",
            "scope": self._scope,
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": jwt.encode(
                claims, self._key.private, self._key.algorithm, {"kid": self._key.id}
            ),
        }
