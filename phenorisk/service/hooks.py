"""CDS Hooks 2.0: discovery, and the patient-view service."""

from datetime import date, timedelta

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from phenorisk.results.assessments import Assessment, by_run
from phenorisk.service import openapi
from phenorisk.service.bodies import decoded, read_body
from phenorisk.service.cards import alerting, card
from phenorisk.service.catalogue import Catalogue
from phenorisk.service.credentials import HOOKS_PATH
from phenorisk.service.live import UndatedDeath
from phenorisk.service.prefetch import HookRequest, templates, whole_record
from phenorisk.service.responses import Refusal
from phenorisk.service.scopes import SEARCH
from phenorisk.service.search import checked_id
from phenorisk.service.state import Service, context
from phenorisk.service.store import Runs
from phenorisk.service.terms import are_two_servers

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
    """Cards from the patient's record or, if none is sent or can be fetched, from the stored scores."""
    service, access = context(request)
    access.caller.confined_to(SEARCH)
    call = decoded(await read_body(request, service.settings.max_body_bytes), HookRequest)
    if call.hook != HOOK:
        raise Refusal(400, f"This service answers the {HOOK} hook.")
    patient = checked_id(call.context.patient_id)
    access.patients, access.user = [patient], call.context.user_id and call.context.user_id[:256]
    access.caller.require(SEARCH, patient)
    catalogue = await service.store.catalogue()
    settings = service.settings
    runs = catalogue.with_cards(settings.card_phenotypes)
    if settings.prefetch_types and (call.prefetch or service.callback.allows(call.fhir_server)):
        shown = alerting(
            await _live(service, call, catalogue, runs), catalogue.thresholds, settings.max_cards
        )
    else:
        found = await _stored(service, call, catalogue, _recent(runs, settings.card_max_age_days))
        shown = alerting(found, catalogue.thresholds, settings.max_cards)
        await service.store.add_reasons([one for one, _ in shown])
    return JSONResponse({"cards": [card(*alert) for alert in shown]})


def _recent(runs: Runs, days: int) -> Runs:
    """Someone may since have been diagnosed, or died. An empty answer would hide that runs stopped."""
    oldest = date.today() - timedelta(days)
    recent = by_run(one for run in runs.values() for one in run.values() if one.as_of and one.as_of >= oldest)
    if runs and not recent:
        raise Refusal(412, "The stored scores are older than card_max_age_days. Send the record as prefetch.")
    return recent


async def _stored(service: Service, call: HookRequest, catalogue: Catalogue, runs: Runs) -> list[Assessment]:
    if runs and are_two_servers(call.fhir_server, service.settings.fhir_base or catalogue.newest.fhir_base):
        raise Refusal(412, "fhirServer is not fhir_base, so its patient ids mean other people.")
    return await service.store.of_patient(runs, call.context.patient_id)


async def _live(service: Service, call: HookRequest, catalogue: Catalogue, runs: Runs) -> list[Assessment]:
    text = await whole_record(call, service.settings.prefetch_types, service.callback)
    # A record does not say who is in a cohort, such as that of a hospice. The run's own rows do.
    limited = {run_id: catalogue.by_run[run_id] for run_id in runs if catalogue.terms[run_id].has_cohorts}
    admitted = {one.published.run_id for one in await _stored(service, call, catalogue, limited)}
    runs = {run_id: run for run_id, run in runs.items() if run_id in admitted or run_id not in limited}
    try:
        record = await service.live.record(text, catalogue)
        if record.source_ids != [call.context.patient_id]:
            raise Refusal(412, "The record is not that of the patient in the context.")
        return await service.live.for_cards(record, catalogue, runs)
    except UndatedDeath:
        return []
    except Refusal as refusal:
        raise Refusal(412, str(refusal)) from None
