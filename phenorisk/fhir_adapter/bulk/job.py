"""An export on the server: starting it, waiting for its manifest, and ending it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import httpx
import msgspec

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import Address, safe_url, same_origin
from phenorisk.fhir_adapter.bulk.transport import Refused, Tokens, Transport, decoded, retry_after
from phenorisk.fhir_adapter.resources import RECORD_TYPES, Element, Manifest

MAX_PAGES = 100_000
_FHIR = {"Accept": "application/fhir+json"}


class _Served(Element):
    type: str = ""


class _Rest(Element):
    resource: list[_Served] = msgspec.field(default_factory=list)


class _Capabilities(Element):
    rest: list[_Rest] = msgspec.field(default_factory=list)


@dataclass(frozen=True)
class ExportFile:
    url: httpx.URL
    resources: int | None
    needs_token: bool
    is_outcome: bool
    """It tells what went wrong, and holds no records."""


@dataclass(frozen=True)
class Server:
    transport: Transport
    tokens: Tokens | None

    def kick_off(self, address: Address, types: list[str]) -> httpx.URL:
        """Gives the URL of the export's status."""
        url = address.kick_off
        if "_type" not in url.params:
            url = url.copy_merge_params({"_type": ",".join(types or self._types_served(address.base))})
        headers = _FHIR | {"Prefer": "respond-async"}
        try:
            status, sender = self.transport.request(
                "Starting the export", url, _status_url, tokens=self.tokens, headers=headers
            )
        except Refused as error:
            remedies = {400: "bulk_types", 401: "bulk_client_id and bulk_key_file", 403: "bulk_scope"}
            raise InputError(f"{error} Check {remedies.get(error.status, 'the URL')}.") from None
        return self._link(status, url, sender)

    def _link(self, text: str, asked: httpx.URL, sender: httpx.URL, needs_token: bool = True) -> httpx.URL:
        """The server may name any origin for the token. One to which it only redirected us may not."""
        url = safe_url(text, sender)
        if self.tokens and needs_token and not (same_origin(sender, asked) or same_origin(url, asked)):
            raise InputError(
                f"{asked.host} redirects to another origin, which asks for the access token at {url.host}. "
                "If the server has moved, give its new URL."
            )
        return url

    def _types_served(self, base: str) -> list[str]:
        """A server may refuse a whole export over one type that it lacks."""
        url, take = httpx.URL(f"{base}/metadata"), partial(decoded, kind=_Capabilities)
        try:
            found = self.transport.request(
                "Reading", url, take, tokens=self.tokens, headers=_FHIR, attempts=3
            )
        except Refused:
            return list(RECORD_TYPES)
        served = {resource.type for rest in found.rest for resource in rest.resource}
        # A server that only exports may list just the Group.
        return [kind for kind in RECORD_TYPES if kind in served or not {"Patient", "Condition"} <= served]

    def files(self, status: httpx.URL) -> list[ExportFile]:
        """Waits until the export is done, and reads every page of its manifest."""
        found: dict[httpx.URL, ExportFile] = {}
        seen: set[httpx.URL] = set()
        page: httpx.URL | None = status
        while page:
            if page in seen or len(seen) == MAX_PAGES:
                raise Refused(f"The pages of the export's manifest at {status.host} do not end.", 200)
            seen.add(page)
            manifest, sender = self._manifest(page)
            records, outcomes = (manifest.output, manifest.deleted), (manifest.error, manifest.outcome)
            for lists, is_outcome in ((records, False), (outcomes, True)):
                for file in (file for listed in lists for file in listed or ()):
                    url = self._link(file.url, page, sender, manifest.requires_access_token)
                    found[url] = ExportFile(url, file.count, manifest.requires_access_token, is_outcome)
            onward = next((link.url for link in manifest.link or () if link.relation == "next"), None)
            page = self._link(onward, page, sender) if onward else None
        return list(found.values())

    def _manifest(self, page: httpx.URL) -> tuple[Manifest, httpx.URL]:
        """With the URL that sent it."""
        headers, polls = {"Accept": "application/json"}, 0
        while True:
            answer = self.transport.request(
                "The export", page, _manifest_or_pause, tokens=self.tokens, headers=headers
            )
            if isinstance(answer, tuple):
                return answer
            self.transport.pause(polls := polls + 1, answer)

    def release(self, status: httpx.URL) -> None:
        """Lets the server remove its copy, which it will do in time anyway."""
        with suppress(InputError):
            self.transport.request(
                "Ending", status, lambda _: None, tokens=self.tokens, method="DELETE", attempts=1
            )


def _status_url(response: httpx.Response) -> tuple[str, httpx.URL]:
    if "Content-Location" not in response.headers:
        raise Refused(f"{response.url.host} did not start an export: it gave no Content-Location.", 200)
    return response.headers["Content-Location"], response.url


def _manifest_or_pause(response: httpx.Response) -> tuple[Manifest, httpx.URL] | float | None:
    if response.status_code == 202:
        return retry_after(response)
    manifest = decoded(response, Manifest)
    if manifest.output is None and not manifest.transaction_time:
        raise Refused(f"{response.url.host} did not answer with a manifest.", 200)
    return manifest, response.url
