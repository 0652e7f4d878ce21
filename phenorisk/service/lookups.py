"""Reading and searching stored RiskAssessments."""

from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response

from phenorisk.results.assessments import Assessment, split_id
from phenorisk.service import openapi
from phenorisk.service.bodies import read_body
from phenorisk.service.responses import Refusal, bundle, fhir
from phenorisk.service.scopes import READ, SEARCH
from phenorisk.service.search import RESOURCE_ID, Search, parse_search
from phenorisk.service.state import context
from phenorisk.service.store import Store

router = APIRouter(prefix="/fhir/RiskAssessment")
_FORM, _LONGEST_FORM = "application/x-www-form-urlencoded", 2**16


@router.get("", openapi_extra=openapi.SEARCH)
async def search(request: Request) -> Response:
    """The current scores of one patient, or of everyone."""
    return await _searched(request, request.query_params.multi_items())


@router.post("/_search", openapi_extra=openapi.SEARCH_BY_FORM)
async def search_by_form(request: Request) -> Response:
    """The same search, with the patient's id kept out of the URL."""
    form = (await read_body(request, _LONGEST_FORM, (_FORM,))).decode(errors="replace")
    return await _searched(request, request.query_params.multi_items() + parse_qsl(form, True))


@router.get("/{id}", openapi_extra=openapi.PROTECTED)
async def read(request: Request, id: str) -> Response:
    """One of the current run's assessments."""
    service, access = context(request)
    confined, found = access.caller.confined_to(READ), None
    if RESOURCE_ID.fullmatch(id):
        key, person_id = split_id(id)
        if published := (await service.store.catalogue()).by_key.get(key):
            found = await service.store.one(published, person_id)
    access.patients += [_audited(found)] if found else []
    # Another patient's looks the same as none: that it exists would say that they are a patient here.
    if not found or confined not in (None, found.source_id):
        raise Refusal(404, "No current RiskAssessment has that id. Ids change with each run.")
    await service.store.add_reasons([found])
    return fhir(service.renderer.resource(found))


async def _searched(request: Request, parameters: list[tuple[str, str]]) -> Response:
    service, access = context(request)
    confined = access.caller.confined_to(SEARCH)
    asked = parse_search(parameters, await service.store.catalogue(), service.settings)
    total = None
    if patient := asked.patient or confined:
        access.patients.append(patient)
        access.caller.require(SEARCH, patient)
        found, total = await _of_patient(service.store, asked, patient)
    else:
        found = await service.store.page(asked.runs, asked.after, asked.count + 1)
    page, url = found[: asked.count], f"{service.base}/RiskAssessment"
    access.patients += map(_audited, page)
    await service.store.add_reasons(page)
    links = [{"relation": "self", "url": f"{url}?{urlencode(parameters)}"}]
    if page and len(found) > len(page):
        following = [*(pair for pair in parameters if pair[0] != "_after"), ("_after", page[-1].id)]
        links.append({"relation": "next", "url": f"{url}?{urlencode(following)}"})
    entries: list[dict[str, object]] = [
        {
            "fullUrl": f"{url}/{one.id}",
            "resource": service.renderer.resource(one),
            "search": {"mode": "match"},
        }
        for one in page
    ]
    return bundle("searchset", entries, total=total, link=links)


async def _of_patient(store: Store, asked: Search, patient: str) -> tuple[list[Assessment], int]:
    """What follows the page before, and how many there are in all."""
    found = await store.of_patient(asked.runs, patient)
    last = (asked.after[0].run_id, asked.after[0].phecode) if asked.after else ("", "")
    return [one for one in found if (one.published.run_id, one.published.phecode) > last], len(found)


def _audited(found: Assessment) -> str:
    return found.source_id or f"person_id {found.person_id} of run {found.published.run_id}"
