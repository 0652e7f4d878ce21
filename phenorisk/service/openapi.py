"""What OpenAPI says of the routes. They read their own parameters, whose names have dots and colons."""

from typing import Any

from phenorisk.service.responses import FHIR_JSON

Part = dict[str, Any]
_TEXT = {"type": "string"}
SCHEMES = {"bearer": {"type": "http", "scheme": "bearer", "description": "The API token, or a JWT."}}


def _object(required: list[str], **properties: Part) -> Part:
    return {"type": "object", "required": required, "properties": properties}


def _resource(*kinds: str, **properties: Part) -> Part:
    return _object(["resourceType"], resourceType={"enum": list(kinds)}, **properties)


def _query(name: str, description: str, schema: Part = _TEXT) -> Part:
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _body(media_type: str, schema: Part) -> Part:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


REFUSALS: dict[int | str, Part] = {
    statuses: {"description": meaning, "content": {FHIR_JSON: {"schema": _resource("OperationOutcome")}}}
    for statuses, meaning in (("4XX", "Refused"), (503, "The results or the audit log cannot be used"))
}
_PHENOTYPE = _query("phenotype", "Phecodes or definitions, with commas between. Default: all.")
_SEARCH = [
    _query("patient", "ID or Patient/ID"),
    _query("subject", "The same as patient"),
    _query("patient.identifier", "SYSTEM|VALUE"),
    _PHENOTYPE,
    _query("_count", "Resources in a page", {"type": "integer", "minimum": 0}),
    _query("_after", "From a page's next link"),
]
_ENTRY = _object([], resource=_object(["resourceType"], resourceType=_TEXT, id=_TEXT))
_CALL = _object(
    ["hook", "hookInstance", "context"],
    hook={"enum": ["patient-view"]},
    hookInstance=_TEXT,
    context=_object(["patientId"], patientId=_TEXT, userId=_TEXT),
    fhirServer=_TEXT,
    fhirAuthorization=_object(["access_token"], access_token=_TEXT),
    prefetch={"type": "object"},
)

PROTECTED: Part = {"security": [{"bearer": []}]}
SEARCH = PROTECTED | {"parameters": _SEARCH}
SEARCH_BY_FORM = PROTECTED | _body(
    "application/x-www-form-urlencoded", _object([], **{one["name"]: one["schema"] for one in _SEARCH})
)
SCORE = (
    PROTECTED
    | {"parameters": [_PHENOTYPE, _query("as-of", "The index date, or last-record. Default: tomorrow.")]}
    | _body(FHIR_JSON, _resource("Bundle", "Parameters", entry={"type": "array", "items": _ENTRY}))
)
HOOK = PROTECTED | _body("application/json", _CALL)
