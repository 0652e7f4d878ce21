"""The application: its routes, behind the gate."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CollectorRegistry, ProcessCollector
from starlette.exceptions import HTTPException

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.fhir_adapter.facts import FACTS
from phenorisk.fhir_adapter.risk_assessment import Renderer
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.settings import Settings
from phenorisk.results.read import query
from phenorisk.results.readers import open_reader
from phenorisk.service import hooks, lookups, openapi, score
from phenorisk.service.audit import AuditLog
from phenorisk.service.callback import Callback
from phenorisk.service.credentials import Credentials
from phenorisk.service.gate import Gate, request_seconds
from phenorisk.service.keys import private_url
from phenorisk.service.live import Live
from phenorisk.service.preload import preloading
from phenorisk.service.public import is_public, public_router
from phenorisk.service.responses import FHIR_JSON, outcome
from phenorisk.service.state import Service
from phenorisk.service.store import Store
from phenorisk.vocabularies.phenotypes import Phenotypes


class FhirResponse(Response):
    media_type = FHIR_JSON


def create_app(settings: Settings, url: str, credentials: Credentials) -> FastAPI:
    target, base, known = destination(settings), f"{url}/fhir", Phenotypes(settings.phenotypes)
    _check(settings)
    query(target, "SELECT 1")  # Results that are missing or unreadable are bad input, found now.
    aliases = known.definition_ids()
    # A misspelt one would silently have no cards.
    aliases |= {text.casefold(): known.find(text).id for text in settings.card_phenotypes}
    audit, registry = AuditLog(settings.audit_log), CollectorRegistry()
    ProcessCollector(registry=registry)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        async with open_reader(target) as fetch, httpx.AsyncClient(cookies=_no_cookies()) as client:
            store = Store(fetch, settings.card_ppv, aliases)
            renderer = Renderer(base, settings.patient_identifier_system)
            callback = Callback(client, settings.fhir_servers, settings.max_body_bytes)
            service = Service(settings, base, store, Live(settings, target), renderer, callback)
            async with preloading(service):
                yield {"service": service}

    app = FastAPI(
        title="phenorisk",
        version=__version__,
        lifespan=lifespan,
        responses=openapi.REFUSALS,
        default_response_class=FhirResponse,
        exception_handlers={HTTPException: _unrouted},
        # These pages load their scripts from another host, and a redirect would trust the Host header.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    for router in (lookups.router, score.router, hooks.router, public_router(base, registry, audit)):
        app.include_router(router)
    app.openapi().setdefault("components", {})["securitySchemes"] = openapi.SCHEMES
    app.add_middleware(Gate, credentials, audit, request_seconds(registry), is_public)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
        )
    return app


def _check(settings: Settings) -> None:
    for server in settings.fhir_servers:
        private_url(server, "Each of fhir_servers")
    types, readable = set(settings.prefetch_types), {kind.__name__ for kind in FACTS}
    if types and not ("Condition" in types and types <= readable):
        raise InputError(f"prefetch_types must have Condition, and be among {', '.join(sorted(readable))}.")


def _no_cookies() -> CookieJar:
    """A session that a FHIR server opened for one user must not serve the next."""
    return CookieJar(DefaultCookiePolicy(allowed_domains=[]))


async def _unrouted(_: Request, error: HTTPException) -> Response:
    return outcome(error.status_code, f"{error.detail}. /openapi.json lists what is served.", error.headers)
