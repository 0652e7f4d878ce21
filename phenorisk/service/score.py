"""`$score`: a Bundle in, live RiskAssessments out."""

import re
import uuid
from contextlib import suppress
from datetime import date

from fastapi import APIRouter, Request, Response

from phenorisk.pipeline.rows import REASONS_PER_PERSON
from phenorisk.results.assessments import by_run
from phenorisk.service import openapi
from phenorisk.service.bodies import decoded, read_body
from phenorisk.service.catalogue import Catalogue
from phenorisk.service.envelopes import Envelope
from phenorisk.service.live import AsOf
from phenorisk.service.responses import Refusal, bundle
from phenorisk.service.scopes import READ
from phenorisk.service.state import context
from phenorisk.service.store import Runs

router = APIRouter()
Parameters = list[tuple[str, str]]
_DATE = re.compile(r"(19|2[0-4])[0-9]{2}-[0-9]{2}-[0-9]{2}")


@router.post("/fhir/RiskAssessment/$score", openapi_extra=openapi.SCORE)
async def score(request: Request) -> Response:
    """Scores one patient's whole record on the published scorecards. Nothing is stored."""
    service, access = context(request)
    access.caller.confined_to(READ)
    text, parameters = _unwrapped(await read_body(request, service.settings.max_body_bytes))
    parameters += request.query_params.multi_items()
    if any(name not in ("phenotype", "as-of", "_format") for name, _ in parameters):
        raise Refusal(400, "The parameters are record, phenotype and as-of.")
    catalogue = await service.store.catalogue()
    named = [token for name, value in parameters if name == "phenotype" for token in value.split(",")]
    runs, as_of = _chosen(named, catalogue), _as_of(dict(parameters).get("as-of"))
    record = await service.live.record(text, catalogue)
    access.patients += record.source_ids
    access.caller.require(READ, record.source_ids[0])
    found = await service.live.assess(record, catalogue, runs, as_of, None if named else REASONS_PER_PERSON)
    # One random UUID, counted on in its last part: making 1,800 takes as long as the scoring.
    urn = f"urn:uuid:{uuid.uuid4()}"[:-6]
    entries: list[dict[str, object]] = [
        {"fullUrl": f"{urn}{number:06x}", "resource": service.renderer.resource(one)}
        for number, one in enumerate(found)
    ]
    return bundle("collection", entries)


def _unwrapped(text: bytes) -> tuple[bytes, Parameters]:
    """The Bundle, which may come alone or in a Parameters resource."""
    envelope, parameters = decoded(text, Envelope), []
    if envelope.resource_type == "Parameters":
        given = envelope.parameter or []
        records = [bytes(one.resource) for one in given if one.resource]
        if len(records) != 1:
            raise Refusal(400, "The Parameters need one record.")
        text, envelope = records[0], decoded(records[0], Envelope)
        parameters = [
            (one.name, one.value_code or one.value_date or one.value_string or "")
            for one in given
            if not one.resource
        ]
    if envelope.resource_type != "Bundle":
        raise Refusal(400, "Send a Bundle, alone or in Parameters.")
    if not envelope.is_whole_bundle:
        raise Refusal(422, "The Bundle is one page of several. Send all of the record.")
    return text, parameters


def _chosen(named: list[str], catalogue: Catalogue) -> Runs:
    found = [one for token in named if (one := catalogue.find(token))]
    if len(found) < len(named):
        raise Refusal(400, "A phenotype that was asked for has no published scorecard.")
    return by_run(found) if named else catalogue.by_run


def _as_of(text: str | None) -> AsOf:
    if text is None:
        return None
    if text == "last-record":
        return "last-record"
    with suppress(ValueError):
        if _DATE.fullmatch(text):
            return date.fromisoformat(text)
    raise Refusal(400, "as-of is a date as YYYY-MM-DD, from 1900 to 2499, or last-record.")
