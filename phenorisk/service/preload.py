"""Loading each new run's scorecards in the background, so that a request does not wait for them."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from phenorisk.service.catalogue import Catalogue
from phenorisk.service.state import Service

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2


@asynccontextmanager
async def preloading(service: Service) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        if service.settings.preload != "none":
            tasks.start_soon(_watch, service)
        try:
            yield
        finally:
            service.live.closing.set()
            tasks.cancel_scope.cancel()


async def _watch(service: Service) -> None:
    seen = None
    while True:
        with suppress(Exception):  # Results that cannot be read now are reported by /ready.
            if (catalogue := await service.store.catalogue()) is not seen:
                seen = catalogue
                await _load(service, catalogue)
        await anyio.sleep(_WATCH_SECONDS)


async def _load(service: Service, catalogue: Catalogue) -> None:
    settings = service.settings
    try:
        if settings.prefetch_types:
            await service.live.load(catalogue.with_cards(settings.card_phenotypes))
        if settings.preload == "all":
            await service.live.load(catalogue.by_run)
    except Exception as error:
        # Look-ups need no scorecard, so they go on. A live request tries again.
        if not service.live.closing.is_set():
            log.warning("The scorecards could not be loaded ahead (%s).", type(error).__name__)
