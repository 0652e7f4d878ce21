"""The routes that need no credentials. None of them reads a score."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from phenorisk.fhir_adapter.conformance import capability_statement, definitions
from phenorisk.service.audit import AuditLog
from phenorisk.service.responses import Refusal, bundle, fhir
from phenorisk.service.state import context

_KINDS = ("StructureDefinition", "SearchParameter", "OperationDefinition")
is_public = re.compile(
    rf"/(health|ready|metrics|openapi\.json|cds-services|fhir/metadata|fhir/({'|'.join(_KINDS)})(/[^/]*)?)"
).fullmatch


def public_router(base: str, registry: CollectorRegistry, audit: AuditLog) -> APIRouter:
    router = APIRouter()

    @router.get("/fhir/metadata")
    async def metadata() -> Response:
        """The CapabilityStatement."""
        return fhir(capability_statement(base))

    @router.get("/health", response_class=JSONResponse)
    async def health() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @router.get("/ready", response_class=JSONResponse)
    async def ready(request: Request) -> dict[str, str]:
        """The results can be read and hold a run, and the audit log can be written."""
        audit.check()
        if not (await context(request)[0].store.catalogue()).published:
            raise Refusal(503, "No run is published.")
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for kind in _KINDS:
        _add_definitions(router, base, kind)
    return router


def _add_definitions(router: APIRouter, base: str, kind: str) -> None:
    by_id = {one["id"]: one for one in definitions(base) if one["resourceType"] == kind}

    @router.get(f"/fhir/{kind}")
    async def search_definitions(url: str | None = None) -> Response:
        found = [one for one in by_id.values() if url in (None, one["url"])]
        return bundle(
            "searchset", [{"fullUrl": one["url"], "resource": one} for one in found], total=len(found)
        )

    @router.get(f"/fhir/{kind}/{{id}}")
    async def read_definition(id: str) -> Response:
        if id not in by_id:
            raise Refusal(404, f"There is no {kind} of that id.")
        return fhir(by_id[id])
