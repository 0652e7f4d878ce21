"""Scores for a record that comes with the request. A record that cannot be trusted is refused."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from threading import Condition, Event
from typing import Literal

import anyio
import numpy as np
from cachetools import LRUCache, cached

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bundle import BundleRecords, read_bundle
from phenorisk.fhir_adapter.linking import NOBODY, OTHER_SERVER
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.pipeline.limits import Limits
from phenorisk.pipeline.rows import REASONS_PER_PERSON
from phenorisk.pipeline.settings import Settings
from phenorisk.records.layout import NEVER, day_of
from phenorisk.results.assessments import Assessment, Published
from phenorisk.results.read import query, stored_terminology
from phenorisk.results.target import Target
from phenorisk.scoring.live import LiveScorer, LiveScores
from phenorisk.scoring.lookback import Status, whole_years
from phenorisk.scoring.scorecard import Packed, Scorecard, unpack
from phenorisk.scoring.withholding import MOST_WITHOUT_PHECODE
from phenorisk.service.catalogue import Catalogue
from phenorisk.service.responses import Refusal
from phenorisk.service.store import Runs
from phenorisk.service.terms import Terms
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Domain

AsOf = date | Literal["last-record"] | None
_THREADS = 4
# Room for every phenotype and for some smaller choices. A small choice counts as more, for its open files.
_HELD_SCORECARDS, _LEAST_SIZE = 3000, 50
_HELD_TERMINOLOGIES, _SCORECARDS_AT_ONCE = 4, 32
_LONGEST_ICD_CODE, _LONGEST_CODE, _MOST_CODINGS = 20, 1000, 20_000
_SOMEONE_ELSES = (NOBODY, OTHER_SERVER)
_DEAD_UNDATED = "left out: dead, with no date of death"
# The tag of what a server gives for _summary or _elements.
_SUBSETTED = b'"SUBSETTED"'
_STATUS_NAMES = [status.name.lower() for status in Status]
_SCORECARDS = """
SELECT scorecard_id, content, format_version FROM phenorisk_scorecard WHERE scorecard_id = ANY($1)
"""


class UndatedDeath(Refusal):
    """The record cannot be scored at any date, but it plainly calls for no card."""


class Live:
    """Scorecards are loaded when they are first asked for, or by `load`."""

    def __init__(self, settings: Settings, target: Target) -> None:
        self._settings, self._target = settings, target
        self._threads = anyio.CapacityLimiter(_THREADS)
        self.closing = Event()
        held: LRUCache[object, LiveScorer] = LRUCache(
            _HELD_SCORECARDS, lambda scorer: min(max(len(scorer.models), _LEAST_SIZE), _HELD_SCORECARDS)
        )
        self._scorer = cached(held, condition=Condition())(self._load_scorer)
        self._terminology = cached(LRUCache(_HELD_TERMINOLOGIES), condition=Condition())(
            partial(stored_terminology, target)
        )

    async def record(self, text: bytes, catalogue: Catalogue) -> BundleRecords:
        """Code systems are read as the runs read them, unless the server's own settings say otherwise."""
        systems = {
            uri: vocabulary
            for terms in catalogue.terms.values()
            for uri, vocabulary in terms.code_systems.items()
        }
        options = FhirOptions.model_construct(
            code_systems=systems | self._settings.code_systems,
            fhir_base=self._settings.fhir_base or catalogue.newest.fhir_base,
        )
        return await anyio.to_thread.run_sync(_whole_record, text, options, limiter=self._threads)

    async def assess(
        self, record: BundleRecords, catalogue: Catalogue, runs: Runs, as_of: AsOf, most: int | None
    ) -> list[Assessment]:
        def work() -> list[Assessment]:
            return [
                one
                for run_id, published in runs.items()
                for one in self._of_run(record, run_id, published, catalogue.terms[run_id], as_of, most)
            ]

        return await anyio.to_thread.run_sync(work, limiter=self._threads)

    async def for_cards(self, record: BundleRecords, catalogue: Catalogue, runs: Runs) -> list[Assessment]:
        """Any death or diagnosis rules out a card, whatever its date: a month is read as its last day."""
        if record.shard.death[0] != NEVER:
            return []
        found = await self.assess(record, catalogue, runs, None, REASONS_PER_PERSON)
        last = int(record.shard.day.max(initial=0))
        if not found or last < day_of(found[0].index_date):
            return found

        def diagnosed() -> set[str]:
            phecodes = set()
            for run_id, by_phecode in runs.items():
                scorer = self._scorer_of(run_id, by_phecode)
                if later := scorer.score(record.shard, record.clinical_codes, None, 0):
                    statuses = zip(sorted(by_phecode), later.status, strict=True)
                    phecodes |= {phecode for phecode, status in statuses if status == Status.DIAGNOSED}
            return phecodes

        ruled_out = await anyio.to_thread.run_sync(diagnosed, limiter=self._threads)
        return [one for one in found if one.published.phecode not in ruled_out]

    async def load(self, runs: Runs) -> None:
        for run in runs.items():
            await anyio.to_thread.run_sync(self._scorer_of, *run)

    def _scorer_of(self, run_id: str, by_phecode: Mapping[str, Published]) -> LiveScorer:
        return self._scorer(run_id, tuple(by_phecode[phecode].scorecard_id for phecode in sorted(by_phecode)))

    def _of_run(
        self,
        record: BundleRecords,
        run_id: str,
        by_phecode: Mapping[str, Published],
        terms: Terms,
        as_of: AsOf,
        most: int | None,
    ) -> list[Assessment]:
        published = [by_phecode[phecode] for phecode in sorted(by_phecode)]
        scorer = self._scorer_of(run_id, by_phecode)
        unread = _unread_diagnoses(record, scorer)
        # Only days before the index date count, and a diagnosis made this morning must.
        index = as_of or (published[0].as_of and date.today() + timedelta(1))
        scores = scorer.score(
            record.shard, record.clinical_codes, index if isinstance(index, date) else None, most
        )
        if not scores:
            return []
        age = whole_years(record.shard.birth, np.array([day_of(scores.index_date)], np.int32))
        is_admitted = Limits(terms.min_age, terms.max_age).admit(record.shard.person_id, age)[0]
        return _assessments(published, scores, record.source_ids[0], unread) if is_admitted else []

    def _load_scorer(self, run_id: str, scorecard_ids: tuple[str, ...]) -> LiveScorer:
        known = partial(self._terminology, run_id)
        return LiveScorer(self._scorecards(scorecard_ids), known, self._settings.work_dir)

    def _scorecards(self, ids: Sequence[str]) -> Iterator[Scorecard]:
        for start in range(0, len(ids), _SCORECARDS_AT_ONCE):
            if self.closing.is_set():
                raise Refusal(503, "The service is stopping.")
            some = list(ids[start : start + _SCORECARDS_AT_ONCE])
            rows = {row["scorecard_id"]: row for row in query(self._target, _SCORECARDS, [some]).to_pylist()}
            yield from (
                unpack(Packed(id_, rows[id_]["content"]), rows[id_]["format_version"]) for id_ in some
            )


def _whole_record(text: bytes, options: FhirOptions) -> BundleRecords:
    try:
        record = read_bundle(text, options)
    except InputError as error:
        raise Refusal(400, str(error)) from None
    if record.is_partial:
        raise Refusal(422, "The record is one page of several, or reports an error. Send it whole.")
    if _SUBSETTED in text:
        raise Refusal(422, "The record is tagged SUBSETTED, so elements are missing. Send it whole.")
    if not record.source_ids and any(note.rule == _DEAD_UNDATED for note in record.notes):
        raise UndatedDeath(422, "The Patient is dead, with no date of death.")
    if len(record.source_ids) != 1:
        raise Refusal(422, "The record needs just one Patient, with an id and dates of birth and any death.")
    if any(note.rule in _SOMEONE_ELSES for note in record.notes):
        raise Refusal(422, "Some resources in the record do not refer to its Patient.")
    codes = [code for use in record.codes for code in use.code.codings]
    # Following a code upward takes a step for each character.
    longest = dict.fromkeys((*ICD_DIAGNOSES, "Phecode"), _LONGEST_ICD_CODE)
    if len(codes) > _MOST_CODINGS or any(
        len(c.code) > longest.get(c.vocabulary, _LONGEST_CODE) for c in codes
    ):
        raise Refusal(
            422, f"The record has over {_MOST_CODINGS:,} distinct codes, or one too long to be real."
        )
    return record


def _unread_diagnoses(record: BundleRecords, scorer: LiveScorer) -> int:
    diagnoses = {
        (use.code.codings, use.code.identity) for use in record.codes if use.code.domain is Domain.DIAGNOSIS
    }
    unread = sum(not scorer.can_read(codings) for codings, _ in diagnoses)
    if unread > MOST_WITHOUT_PHECODE * len(diagnoses):
        raise Refusal(
            422,
            f"{unread} of the record's {len(diagnoses)} diagnoses cannot be interpreted, so the patient may "
            "wrongly look undiagnosed. Send ICD codes, or give the run code_systems or a crosswalk.",
        )
    return unread


def _assessments(
    published: Sequence[Published], scores: LiveScores, patient: str, unread: int
) -> list[Assessment]:
    columns = zip(
        published,
        scores.status,
        scores.related,
        scores.score,
        scores.percentile,
        scores.adjusted_percentile,
        scores.probability,
        scores.contributions,
        strict=True,
    )
    scored, no_row = int(Status.SCORED), int(Status.NO_ROW)
    return [
        Assessment(
            one,
            None,
            patient,
            scores.index_date,
            _STATUS_NAMES[status],
            related,
            score,
            percentile if status == scored else None,
            adjusted if status == scored else None,
            probability,
            reasons,
            unread,
        )
        for one, status, related, score, percentile, adjusted, probability, reasons in columns
        if status != no_row
    ]
