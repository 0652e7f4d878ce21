"""A CDS Hooks request, and the whole record that its prefetch stands for."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw, Struct

from phenorisk.fhir_adapter.risk_assessment import FHIR_ID
from phenorisk.service.bodies import decoded
from phenorisk.service.callback import Callback
from phenorisk.service.envelopes import Envelope
from phenorisk.service.responses import Refusal

_PATIENT, _PATIENT_ID = "Patient", "{{context.patientId}}"


class _Context(Struct, rename="camel"):
    patient_id: str
    user_id: str | None = None


class _Authorization(Struct):
    access_token: str


class HookRequest(Struct, rename="camel"):
    hook: str
    hook_instance: str
    context: _Context
    fhir_server: str | None = None
    fhir_authorization: _Authorization | None = None
    prefetch: dict[str, Raw] | None = None


def templates(types: Iterable[str]) -> dict[str, str]:
    """By key, which is the resource type."""
    searches = {
        kind: f"{kind}?patient={_PATIENT_ID}"
        + (f"&_include={kind}:medication" if kind.startswith("Medication") else "")
        for kind in types
    }
    return {**searches, _PATIENT: f"Patient/{_PATIENT_ID}"} if searches else {}


async def whole_record(request: HookRequest, types: Iterable[str], callback: Callback) -> bytes:
    """Null means that there is no such data. An absent key, an error or one page of several is a gap."""
    queries, patient = templates(types), request.context.patient_id
    given = {key: text for key, text in (request.prefetch or {}).items() if key in queries}
    parts = {key: text for key, text in given.items() if _is_whole(key, text, patient)}
    if gaps := [key for key in queries if key not in parts]:
        if not FHIR_ID.fullmatch(patient):
            raise Refusal(412, "The prefetch is incomplete, and patientId is not a FHIR id.")
        token = request.fhir_authorization.access_token if request.fhir_authorization else None
        wanted = [queries[key].replace(_PATIENT_ID, patient) for key in gaps]
        parts |= zip(gaps, map(Raw, await callback.fetch(request.fhir_server, token, wanted)), strict=True)
    return msgspec.json.encode({"prefetch": parts})


def _is_whole(key: str, text: Raw, patient: str) -> bool:
    if bytes(text) == b"null":
        return key != _PATIENT
    envelope = decoded(text, Envelope)
    if key != _PATIENT or envelope.resource_type != _PATIENT:
        return envelope.is_whole_bundle
    if envelope.id != patient:
        raise Refusal(412, "The prefetched Patient is not the patient in the context.")
    return True
