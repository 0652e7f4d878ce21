"""What every request passes: credentials before anything is read, the audit log before anything is sent."""

import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Histogram
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phenorisk.errors import InputError
from phenorisk.service.audit import Access, AuditLog
from phenorisk.service.credentials import Credentials
from phenorisk.service.responses import Refusal, outcome

log = logging.getLogger(__name__)

_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_LONGEST_FORWARDED = 256
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)


def request_seconds(registry: CollectorRegistry) -> Histogram:
    return Histogram(
        "phenorisk_request_seconds",
        "Time to answer",
        ["action", "status"],
        buckets=_SECONDS,
        registry=registry,
    )


@dataclass(frozen=True)
class Gate:
    app: ASGIApp
    credentials: Credentials
    audit: AuditLog
    seconds: Histogram
    is_public: Callable[[str], object]
    """Of a path. Any other needs credentials, whether or not there is a route for it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = time.perf_counter()
        access = scope["access"] = None if self.is_public(scope["path"]) else Access()
        messages = await self._answer(scope, receive, access)
        # The route's name, since a path may hold a patient's id.
        action = getattr(scope.get("route"), "name", "unrouted")
        if access:
            try:
                self.audit.record(access, action, messages[0]["status"], (scope.get("client") or [None])[0])
            except InputError as error:
                messages = _messages(_failure(error))
        self.seconds.labels(action, messages[0]["status"]).observe(time.perf_counter() - started)
        messages[0]["headers"] = [*messages[0]["headers"], *_HEADERS]
        for message in messages:
            await send(message)

    async def _answer(self, scope: Scope, receive: Receive, access: Access | None) -> list[Message]:
        messages: list[Message] = []

        async def hold(message: Message) -> None:
            messages.append(message)

        try:
            if access:
                # A proxy adds what it saw at the end.
                forwarded = b", ".join(_headers(scope, b"x-forwarded-for"))[-_LONGEST_FORWARDED:]
                access.forwarded_for = forwarded.decode("latin-1") or None
                given = next(iter(_headers(scope, b"authorization")), b"")
                access.caller = await self.credentials.caller(given, scope["path"])
            await self.app(scope, receive, hold)
        except Exception as error:
            return _messages(_failure(error))
        return messages


def _headers(scope: Scope, wanted: bytes) -> list[bytes]:
    return [value for name, value in scope["headers"] if name == wanted]


def _failure(error: Exception) -> Response:
    match error:
        case Refusal():
            return outcome(error.status, str(error))
        case ClientDisconnect():
            return outcome(400, "The request was cut short.")
        case InputError():
            log.error("%s", error)
            return outcome(503, "The service cannot answer now. Its log says why.")
    # An unforeseen error's own message may quote the record.
    log.error("%s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return outcome(500, "The service failed. Its log says where.")


def _messages(response: Response) -> list[Message]:
    return [
        {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers},
        {"type": "http.response.body", "body": response.body},
    ]
