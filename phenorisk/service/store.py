"""Stored scores, found through each run's own phenorisk_person."""

import time
from collections.abc import Mapping, Sequence
from itertools import groupby

import anyio

from phenorisk.pipeline.rows import REASONS_FROM_PERCENTILE
from phenorisk.results import assessments as stored
from phenorisk.results.assessments import Assessment, Published, Row
from phenorisk.results.readers import Fetch
from phenorisk.service.catalogue import Catalogue, read_catalogue
from phenorisk.service.responses import Refusal

FRESH_SECONDS = 0.5
Runs = Mapping[str, Mapping[str, Published]]
"""By run and phecode."""


class Store:
    def __init__(self, fetch: Fetch, card_ppv: float, aliases: Mapping[str, str]) -> None:
        self._fetch, self._card_ppv, self._aliases = fetch, card_ppv, aliases
        self._catalogue: Catalogue | None = None
        self._checked, self._lock = 0.0, anyio.Lock()

    async def catalogue(self) -> Catalogue:
        """While one request checks for a new run, the others go on with the old for as long again."""
        if fresh := self._within(FRESH_SECONDS * (2 if self._lock.locked() else 1)):
            return fresh
        async with self._lock:
            if fresh := self._within(FRESH_SECONDS):
                return fresh
            (fingerprint,) = await self._fetch(stored.FINGERPRINT)
            if not self._catalogue or self._catalogue.fingerprint != fingerprint:
                self._catalogue = await read_catalogue(
                    self._fetch, fingerprint, self._card_ppv, self._aliases
                )
            self._checked = time.monotonic()
            return self._catalogue

    def _within(self, seconds: float) -> Catalogue | None:
        return self._catalogue if time.monotonic() - self._checked < seconds else None

    def _has_other_ids(self, run_id: str) -> bool:
        return bool(self._catalogue and run_id in self._catalogue.with_other_ids)

    def _named(self, rows: list[Row], run_id: str, published: Mapping[str, Published]) -> list[Assessment]:
        """An id of another kind is left out, since a client would take it for a Patient's."""
        found = stored.assessments(rows, published)
        for one in found if self._has_other_ids(run_id) else ():
            one.source_id = None
        return found

    async def of_patient(self, runs: Runs, source_id: str) -> list[Assessment]:
        """By run and phecode, without reasons."""
        found = []
        for run_id, published in sorted(runs.items()):
            if len(published) == 1:
                rows = await self._fetch(stored.OF_PATIENT_AND_PHENOTYPE, run_id, source_id, *published)
            else:
                rows = await self._fetch(stored.OF_PATIENT, run_id, source_id)
            if len({row[0] for row in rows}) > 1:
                raise Refusal(409, "More than one person has that id in the run. Correct the source's ids.")
            if rows and self._has_other_ids(run_id):
                raise Refusal(
                    409, "An older run has that id, but ids of another kind. Run its phenotypes again."
                )
            found += sorted(stored.assessments(rows, published), key=lambda one: one.published.phecode)
        return found

    async def one(self, published: Published, person_id: int) -> Assessment | None:
        rows = await self._fetch(stored.OF_PERSON, published.run_id, person_id, published.phecode)
        return next(iter(self._named(rows, published.run_id, {published.phecode: published})), None)

    async def page(self, runs: Runs, after: tuple[Published, int] | None, count: int) -> list[Assessment]:
        """Of everyone, by run, person and phecode, without reasons."""
        found: list[Assessment] = []
        for run_id, published in sorted(runs.items()):
            if len(found) >= count or (after and run_id < after[0].run_id):
                continue
            resumes = after and run_id == after[0].run_id
            start = (after[1], after[0].phecode) if after and resumes else stored.BEFORE_EVERYONE
            rows = await self._fetch(stored.PAGE, run_id, list(published), *start, count - len(found))
            found += self._named(rows, run_id, published)
        return found

    async def add_reasons(self, found: Sequence[Assessment]) -> None:
        high = (one for one in found if (one.percentile or 0) >= REASONS_FROM_PERCENTILE)
        for _, group in groupby(high, lambda one: one.published.run_id):
            of_run = list(group)
            stored.add_reasons(of_run, await self._fetch(stored.REASONS, *stored.reason_parameters(of_run)))
