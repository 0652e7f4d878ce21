"""Fetching what a prefetch lacks, from FHIR servers on the allow-list and from no other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import anyio
import httpx
import msgspec

from phenorisk.service.bodies import decoded
from phenorisk.service.envelopes import Envelope
from phenorisk.service.responses import FHIR_JSON, Refusal

_SECONDS, _MOST_PAGES = 10, 200


class _Entries(msgspec.Struct):
    entry: list[msgspec.Raw] | None = None


@dataclass
class _Download:
    client: httpx.AsyncClient
    base: httpx.URL
    headers: dict[str, str]
    bytes_left: int

    async def whole(self, query: str) -> bytes:
        """A read as it comes, or a search's pages as one Bundle."""
        url, entries, matches, total = self.base.join(query), [], 0, 0
        for _ in range(_MOST_PAGES):
            text = await self._get(url)
            if "?" not in query:
                return text
            page = decoded(text, Envelope, 412)
            entries += decoded(text, _Entries, 412).entry or []
            matches, total = matches + page.matches, max(total, page.total or 0)
            if page.resource_type != "Bundle" or (page.next_page is None and matches < total):
                break
            if page.next_page is None:
                return msgspec.json.encode({"resourceType": "Bundle", "entry": entries})
            url = url.join(page.next_page)
        raise Refusal(412, "The FHIR server did not give the whole of a search.")

    async def _get(self, url: httpx.URL) -> bytes:
        # Some servers page at the base itself, as base?_getpages=.
        path = f"{url.path}/"
        inside = path.startswith(self.base.path) and "/../" not in path and not url.userinfo
        if (url.scheme, url.netloc) != (self.base.scheme, self.base.netloc) or not inside:
            raise Refusal(412, "The FHIR server's next page is outside the allowed server.")
        parts = []
        async with self.client.stream("GET", url, headers=self.headers) as response:
            if response.status_code != httpx.codes.OK:
                raise Refusal(412, f"The FHIR server answered {response.status_code}.")
            async for part in response.aiter_bytes():
                self.bytes_left -= len(part)
                if self.bytes_left < 0:
                    raise Refusal(412, "The record on the FHIR server is larger than max_body_mb.")
                parts.append(part)
        return b"".join(parts)


class Callback:
    """The client must follow no redirect."""

    def __init__(self, client: httpx.AsyncClient, allowed: Iterable[str], most_bytes: int) -> None:
        self._client, self._most_bytes = client, most_bytes
        self._allowed = {server.rstrip("/") for server in allowed}

    def allows(self, server: str | None) -> bool:
        return (server or "").rstrip("/") in self._allowed

    async def fetch(self, server: str | None, token: str | None, queries: Sequence[str]) -> list[bytes]:
        if not (server and self.allows(server)):
            raise Refusal(412, "The prefetch is incomplete, and fhirServer is not among fhir_servers.")
        headers = {"Accept": FHIR_JSON} | ({"Authorization": f"Bearer {token}"} if token else {})
        download = _Download(self._client, httpx.URL(server.rstrip("/") + "/"), headers, self._most_bytes)
        try:
            with anyio.fail_after(_SECONDS):
                return [await download.whole(query) for query in queries]
        except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Refusal(412, f"The FHIR server could not be read ({type(error).__name__}).") from None
