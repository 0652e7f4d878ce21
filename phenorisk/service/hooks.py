"""CDS Hooks 2.0: discovery, and the patient-view service."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from phenorisk.pipeline.rows import REASONS_PER_PERSON
from phenorisk.results.assessments import Assessment, by_run
from phenorisk.service import openapi
from phenorisk.service.bodies import decoded, read_body
from phenorisk.service.cards import alerting, card
from phenorisk.service.catalogue import Catalogue
from phenorisk.service.credentials import HOOKS_PATH
from phenorisk.service.prefetch import HookRequest, templates, whole_record
from phenorisk.service.responses import Refusal
from phenorisk.service.scopes import SEARCH
from phenorisk.service.search import checked_id
from phenorisk.service.state import Service, context
from phenorisk.service.store import Runs

router = APIRouter(prefix=HOOKS_PATH)
HOOK, SERVICE_ID = "patient-view", "phenorisk-patient-view"


@router.get("", response_class=JSONResponse)
async def discovery(request: Request) -> Response:
    """The CDS services that are offered."""
    service, _ = context(request)
    prefetch = templates(service.settings.prefetch_types)
    offered = {
        "id": SERVICE_ID,
        "hook": HOOK,
        "title": "Phenotype risk",
        "description": "Flags a record that resembles the run-up to a disease, by scores validated here.",
    }
    return JSONResponse({"services": [{**offered, **({"prefetch": prefetch} if prefetch else {})}]})


@router.post(f"/{SERVICE_ID}", response_class=JSONResponse, openapi_extra=openapi.HOOK)
async def patient_view(request: Request) -> Response:
    """Cards from the prefetched record or, if none is sent, from the stored scores."""
    service, access = context(request)
    access.caller.confined_to(SEARCH)
    call = decoded(await read_body(request, service.settings.max_body_bytes), HookRequest)
    if call.hook != HOOK:
        raise Refusal(400, f"This service answers the {HOOK} hook.")
    patient = checked_id(call.context.patient_id)
    access.patients, access.user = [patient], call.context.user_id and call.context.user_id[:256]
    access.caller.require(SEARCH, patient)
    catalogue = await service.store.catalogue()
    runs, most = _with_cards(catalogue, service.settings.card_phenotypes), service.settings.max_cards
    if call.prefetch and service.settings.prefetch_types:
        shown = alerting(await _live(service, call, catalogue, runs), catalogue.thresholds, most)
    else:
        shown = alerting(await service.store.of_patient(runs, patient), catalogue.thresholds, most)
        await service.store.add_reasons([one for one, _ in shown])
    return JSONResponse({"cards": [card(*alert) for alert in shown]})


def _with_cards(catalogue: Catalogue, wanted: list[str]) -> Runs:
    chosen = map(catalogue.find, wanted) if wanted else catalogue.published.values()
    return by_run(one for one in chosen if one and one.phecode in catalogue.thresholds)


async def _live(service: Service, call: HookRequest, catalogue: Catalogue, runs: Runs) -> list[Assessment]:
    text = await whole_record(call, service.settings.prefetch_types, service.callback)
    try:
        record = await service.live.record(text, catalogue)
        if record.source_ids != [call.context.patient_id]:
            raise Refusal(412, "The record is not that of the patient in the context.")
        return await service.live.assess(record, runs, None, REASONS_PER_PERSON)
    except Refusal as refusal:
        raise Refusal(412, str(refusal)) from None
