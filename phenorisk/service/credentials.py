"""From a bearer token to a caller: the API token, a SMART access token, or a CDS client's JWT."""

import hmac
import re
import secrets
import time
from typing import Any

import jwt
from cachetools import TLRUCache

from phenorisk.errors import InputError
from phenorisk.pipeline.settings import Settings
from phenorisk.service.keys import KeySet
from phenorisk.service.responses import Refusal
from phenorisk.service.scopes import EVERYTHING, Caller, caller_name, smart_caller

HOOKS_PATH = "/cds-services"
LEEWAY_SECONDS = 10
_TOKEN = re.compile(r"[!-~]{16,}")
_LONGEST_HOOK_TOKEN_SECONDS = 3600
_MOST_NONCES = 1_000_000
# An application sends one token many times, and checking its signature costs as much as the look-up.
_TRUSTED_SECONDS, _MOST_TRUSTED = 10, 1000
_HOLDER = Caller("api-token", EVERYTHING)


class Credentials:
    def __init__(self, settings: Settings, url: str) -> None:
        token = settings.api_token.get_secret_value() if settings.api_token else ""
        if token and not _TOKEN.fullmatch(token):
            raise InputError("PHENORISK_API_TOKEN needs 16 or more ASCII characters, with no spaces.")
        if bool(settings.jwks) != bool(settings.jwt_issuer):
            raise InputError("Set both jwks and jwt_issuer, or neither.")
        needs_one = not (token or settings.jwks or settings.cds_clients)
        self.generated_token = secrets.token_urlsafe(32) if needs_one else None
        self._token = (token or self.generated_token or "").encode()
        self._url, self._issuer = url, settings.jwt_issuer
        self._audience = settings.jwt_audience or f"{url}/fhir"
        self._keys = KeySet(settings.jwks) if settings.jwks else None
        self._clients = {issuer: KeySet(location) for issuer, location in settings.cds_clients.items()}
        self._nonces: TLRUCache[tuple[str, str], float] = TLRUCache(
            _MOST_NONCES, lambda _, expiry, __: expiry + LEEWAY_SECONDS + 1, time.time
        )
        self._trusted: TLRUCache[bytes, tuple[Caller, float]] = TLRUCache(
            _MOST_TRUSTED, lambda _, held, now: min(held[1], now + _TRUSTED_SECONDS), time.time
        )

    async def caller(self, authorization: bytes, path: str) -> Caller:
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer" or not (token := token.strip()):
            raise Refusal(401, "Send a token, as the header `Authorization: Bearer TOKEN`.")
        if hmac.compare_digest(token, self._token):
            return _HOLDER
        if held := self._trusted.get(token):
            return held[0]
        try:
            return await self._signed(token, path)
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Refusal(401, f"The token is not accepted ({type(error).__name__}).") from None

    async def _signed(self, token: bytes, path: str) -> Caller:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        header, issuer = unverified["header"], unverified["payload"].get("iss")
        # One EHR may issue both kinds of token.
        audience = unverified["payload"].get("aud")
        audiences = audience if isinstance(audience, list) else [audience]
        is_smart = issuer == self._issuer and self._audience in audiences
        if path.startswith(HOOKS_PATH) and not is_smart and (keys := self._clients.get(issuer)):
            if not header.get("kid") or str(header.get("typ")).upper() != "JWT":
                raise Refusal(401, "A CDS client's token needs a kid, and JWT as its typ.")
            claims = await _verified(token, header, keys, issuer, self._url + path, "iat", "jti")
            self._spend(claims)
            return Caller(caller_name(claims), EVERYTHING)
        if not (self._keys and self._issuer):
            raise jwt.InvalidIssuerError
        claims = await _verified(token, header, self._keys, self._issuer, self._audience)
        caller = smart_caller(claims)
        self._trusted[token] = caller, float(claims["exp"])
        return caller

    def _spend(self, claims: dict[str, Any]) -> None:
        nonce, expiry = (claims["iss"], claims["jti"]), float(claims["exp"])
        if expiry - float(claims["iat"]) > _LONGEST_HOOK_TOKEN_SECONDS + LEEWAY_SECONDS:
            raise Refusal(401, "A CDS client's token may last an hour at most.")
        if nonce in self._nonces:
            raise Refusal(401, "The token's jti has been used before.")
        if len(self._nonces) >= _MOST_NONCES:  # Forgetting one would let it be used again.
            raise Refusal(503, "Too many tokens are in use. Try again later.")
        self._nonces[nonce] = expiry


async def _verified(
    token: bytes, header: dict[str, Any], keys: KeySet, issuer: str, audience: str, *required: str
) -> dict[str, Any]:
    if header.get("jku", keys.location) != keys.location:
        raise Refusal(401, "The token's jku is not the JWKS that is configured for its issuer.")
    if not (key := await keys.key(header.get("kid"))):
        raise Refusal(401, "The token's key is not in the issuer's JWKS, or that cannot be read now.")
    return jwt.decode(
        token,
        key.public,
        key.algorithms,
        options={"require": ["exp", "iss", "aud", *required]},
        audience=audience,
        issuer=issuer,
        leeway=LEEWAY_SECONDS,
    )
