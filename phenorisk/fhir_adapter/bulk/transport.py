"""HTTP with retries and a deadline. Messages name the host alone: a URL can be a credential."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Protocol, TypeVar

import httpx
import msgspec

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk.address import safe_url, same_origin
from phenorisk.fhir_adapter.resources import Issue

T = TypeVar("T")

ATTEMPTS = 8
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60
MAX_REDIRECTS = 5
MAX_ANSWER_BYTES = 2**28
_TIMEOUT = httpx.Timeout(300, connect=20)
_TRANSIENT = ("transient", "lock-error", "no-store", "exception", "timeout", "incomplete", "throttled")
_CODE = re.compile(r"[a-z_-]{1,30}")


class Tokens(Protocol):
    def current(self, refused: str | None = None) -> str: ...


class Refused(InputError):
    """The server's last word on a request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Incomplete(Exception):
    """An answer that another try may give in full."""


class _Failure(msgspec.Struct):
    """An OperationOutcome or an OAuth error. Its free text may be about a patient, so only codes are read."""

    issue: list[Issue] = []
    error: str = ""

    @property
    def codes(self) -> list[str]:
        return [
            code for code in (self.error, *(one.code for one in self.issue)) if code and _CODE.fullmatch(code)
        ]


@contextmanager
def open_transport(hours: float) -> Iterator["Transport"]:
    def silence(_: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("httpx")  # it would log each signed URL
    log.addFilter(silence)
    headers = {"User-Agent": f"phenorisk/{__version__}", "Accept-Encoding": "gzip"}
    try:
        with httpx.Client(timeout=_TIMEOUT, headers=headers) as client:
            yield Transport(client, hours)
    finally:
        log.removeFilter(silence)


class Transport:
    def __init__(self, client: httpx.Client, hours: float) -> None:
        self._client = client
        self._deadline = time.monotonic() + hours * 3600
        self._has_connected = False

    def request(
        self,
        what: str,
        url: httpx.URL,
        take: Callable[[httpx.Response], T],
        *,
        tokens: Tokens | None = None,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        form: Callable[[], Mapping[str, str]] | None = None,
        attempts: int = ATTEMPTS,
    ) -> T:
        """`take` reads a successful answer. `form` is called for each try, since an assertion serves once."""
        failures = tries = 0
        refused = None
        while True:
            token = tokens.current(refused) if tokens else None
            status, pause, tries = 0, None, tries + 1
            try:
                with closing(self._send(method, url, token, headers or {}, form and form())) as response:
                    if response.is_success:
                        return take(response)
                    status, pause, failure = response.status_code, retry_after(response), _failure(response)
                cause = f"HTTP {status}" + "".join(f", {code}" for code in failure.codes[:3])
                expired = status == 401 and token is not None and (not refused or failures < 2)
                refused, pause = (token, 0) if expired else (None, pause)
                may_pass = expired or _may_pass(status, failure)
            except Incomplete as error:
                cause, may_pass = str(error), True
            except httpx.RequestError as error:
                # Before any connection, it is a wrong address or certificate rather than a hiccup.
                is_unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                cause = f"no connection: {error}" if is_unreachable else type(error).__name__
                may_pass = self._has_connected or not is_unreachable
            failures += status != 429 or attempts == 1
            if not may_pass or failures >= attempts:
                raise Refused(f"{what} at {url.host} failed ({cause}).", status)
            self.pause(tries, pause)

    def pause(self, tries: int, asked: float | None) -> None:
        backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(tries - 1, 20), LONGEST_PAUSE_SECONDS)
        seconds = backoff if asked is None else max(asked, FIRST_PAUSE_SECONDS / 5)
        self.require_time(seconds)
        time.sleep(seconds)

    def require_time(self, seconds: float = 0) -> None:
        if time.monotonic() + seconds > self._deadline:
            raise InputError("The Bulk Data export cannot finish within bulk_timeout_hours.")

    def _send(
        self,
        method: str,
        url: httpx.URL,
        token: str | None,
        headers: Mapping[str, str],
        form: Mapping[str, str] | None,
    ) -> httpx.Response:
        for _ in range(MAX_REDIRECTS + 1):
            bearer = {"Authorization": f"Bearer {token}"} if token else {}
            request = self._client.build_request(method, url, headers={**headers, **bearer}, data=form)
            response = self._client.send(request, stream=True)
            self._has_connected = True
            if method != "GET" or not response.has_redirect_location:
                return response
            response.close()
            onward = safe_url(response.headers["Location"], url)
            if not same_origin(onward, url):
                token = None
            url = onward
        raise InputError(f"{url.host} redirects more than {MAX_REDIRECTS} times.")


def _may_pass(status: int, failure: _Failure) -> bool:
    """A 500 that explains itself is a failed job, unless it says that it is transient."""
    if status == 500:
        return not failure.issue or any(code in _TRANSIENT for code in failure.codes)
    return status in (408, 429, 502, 503, 504)


def retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text):
            return float(text)
        then = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return then.replace(tzinfo=then.tzinfo or UTC).timestamp() - time.time()


def decoded(response: httpx.Response, kind: type[T]) -> T:
    body = bytearray()
    for part in response.iter_bytes():
        body += part
        if len(body) > MAX_ANSWER_BYTES:
            raise InputError(f"{response.url.host} sent an answer of over {MAX_ANSWER_BYTES >> 20} MiB.")
    try:
        return msgspec.json.decode(body, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        name = kind.__name__.lstrip("_").lower()
        raise Refused(f"{response.url.host} did not answer with a {name}.", response.status_code) from None


def _failure(response: httpx.Response) -> _Failure:
    try:
        return decoded(response, _Failure)
    except Refused:
        return _Failure()
