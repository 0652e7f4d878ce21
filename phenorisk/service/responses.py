"""Answers and refusals in FHIR's JSON."""

from collections.abc import Mapping

import msgspec
from starlette.responses import Response

FHIR_JSON = "application/fhir+json"
_ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    409: "multiple-matches",
    410: "expired",
    412: "incomplete",
    413: "too-long",
    415: "not-supported",
    422: "processing",
    500: "exception",
    503: "transient",
}


class Refusal(Exception):
    """Its message goes to the caller alone, and repeats nothing from a record."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def fhir(resource: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(resource), status, headers, FHIR_JSON)


def outcome(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    issue = {"severity": "error", "code": _ISSUES.get(status, "invalid"), "diagnostics": message}
    challenge = {"WWW-Authenticate": 'Bearer realm="phenorisk"'} if status == 401 else headers
    return fhir({"resourceType": "OperationOutcome", "issue": [issue]}, status, challenge)


def bundle(kind: str, entries: list[dict[str, object]], **elements: object) -> Response:
    """FHIR allows no empty array, and no null."""
    parts = {"resourceType": "Bundle", "type": kind, **elements, "entry": entries or None}
    return fhir({name: value for name, value in parts.items() if value is not None})
