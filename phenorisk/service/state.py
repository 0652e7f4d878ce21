"""What the routes work with."""

from dataclasses import dataclass

from starlette.requests import Request

from phenorisk.fhir_adapter.risk_assessment import Renderer
from phenorisk.pipeline.settings import Settings
from phenorisk.service.audit import Access
from phenorisk.service.callback import Callback
from phenorisk.service.live import Live
from phenorisk.service.store import Store


@dataclass(frozen=True)
class Service:
    settings: Settings
    base: str
    """The FHIR base URL. It never comes from a request's Host header."""
    store: Store
    live: Live
    renderer: Renderer
    callback: Callback


def context(request: Request) -> tuple[Service, Access]:
    return request.scope["state"]["service"], request.scope["access"]
