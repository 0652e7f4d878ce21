"""`explain`: the codes behind one person's published score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from phenorisk.errors import InputError
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.settings import Settings
from phenorisk.records.layout import CodeUse, day_of
from phenorisk.results import read
from phenorisk.results.read import StoredScore, StoredScorecard
from phenorisk.results.target import Target
from phenorisk.scoring.lookback import Lookback, Timing, look_back_from
from phenorisk.scoring.model import Codings, Model
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Packed, unpack
from phenorisk.scoring.stored_terminology import StoredTerminology
from phenorisk.scoring.unseen import with_unseen
from phenorisk.vocabularies.phenotypes import Phenotypes


@dataclass(frozen=True)
class Reason:
    vocabulary: str
    code: str
    name: str | None
    contribution: float
    recorded_as: tuple[str, ...] = ()
    timings: tuple[str, ...] = ()
    """Under tuned, which of the code's features the person has. The contribution is their sum."""


@dataclass(frozen=True)
class Explanation:
    person_id: str
    """As text, since JSON numbers cannot hold every 64-bit id."""
    phecode: str
    name: str
    run_id: str
    verdict: str
    index_date: date
    status: str
    related_diagnosis: bool
    score: float
    percentile: float | None
    adjusted_percentile: float | None
    probability: float | None
    reasons: list[Reason]
    complete: bool
    """Whether the reasons add up to the score."""
    own_codes: list[str] | None
    related_codes: list[str] | None
    """These two are known only from the source."""


def published_scorecard(settings: Settings, target: Target) -> tuple[str, StoredScorecard]:
    """The one phenotype that the settings name, and what is behind its current scores."""
    asked = settings.require("phenotype")
    if len(asked) > 1:
        raise InputError("Give one --phenotype.")
    published = read.current_phenotypes(target)
    phecode = asked[0] if asked[0] in published else Phenotypes(settings.phenotypes).find(asked[0]).id
    card = read.current_scorecard(target, phecode)
    if not card:
        raise InputError(f"{target} has no scores for {phecode}. It has {', '.join(list(published)[:20])}.")
    return phecode, card


def explain(settings: Settings, person_id: int) -> Explanation:
    """From the source if the settings name one; else from the few reasons stored for the top decile."""
    target = destination(settings)
    phecode, card = published_scorecard(settings, target)
    if card.predates_reload:
        raise InputError(
            f"People have been renumbered since run {card.run.run_id}, so that person_id may now be someone "
            "else's. Run again before explaining."
        )
    fits = -(2**63) <= person_id < 2**63
    stored = read.person_score(target, card.run.run_id, person_id, phecode) if fits else None
    if not stored:
        raise InputError(
            f"That person has no score for {phecode}: the person_id is unknown, or they were not alive at "
            "the index date, or are not of the phenotype's sex."
        )
    own = related = None
    if settings.omop or settings.fhir:
        model = unpack(Packed(card.scorecard_id, card.content), card.format_version).model
        known = read.stored_terminology(target, card.run.run_id, model.embeddings_checksum)
        reasons, own, related = _from_source(settings, model, stored, known)
        same = _add_up(reasons, stored) and bool(own) == (stored.status == "diagnosed")
        if stored.source_id is None and not same:
            raise InputError(
                "The record under that person_id has changed since the run, and no identifier shows that it "
                "is still the same person's. Run again, or set source_id_column."
            )
    else:
        reasons = [
            Reason(**row)
            for row in read.person_reasons(target, card.run.run_id, person_id, phecode).to_pylist()
        ]
    return Explanation(
        str(person_id),
        phecode,
        card.name,
        card.run.run_id,
        card.verdict,
        stored.index_date,
        stored.status,
        stored.related_diagnosis,
        stored.score,
        stored.percentile,
        stored.adjusted_percentile,
        stored.probability,
        reasons,
        _add_up(reasons, stored),
        own,
        related,
    )


def _add_up(reasons: list[Reason], stored: StoredScore) -> bool:
    return sum(reason.contribution for reason in reasons) == stored.score


def _from_source(
    settings: Settings, model: Model, stored: StoredScore, known: StoredTerminology
) -> tuple[list[Reason], list[str], list[str]]:
    with private_folder(settings) as work:
        snapshot = extract(settings, work, stored.person_id)
        today = snapshot.table("people", 0)["source_id"].to_pylist() if snapshot.shards else []
        if today != [stored.source_id]:
            identifier = "fhir_base" if settings.fhir else settings.source_id_column
            raise InputError(
                f"In the source, that person_id is gone or has another {identifier} than when "
                "it was scored. People may have been renumbered: run again before explaining."
            )
        index = np.array([day_of(stored.index_date)], np.int32)
        lookback = look_back_from(
            snapshot.shard(0), snapshot.identities, index, np.array([True]), model.window
        )
        uses = snapshot.clinical_codes
    # A promoted scorecard may be older than some of the person's codes.
    (model,) = with_unseen([model], uses, known.terminology, known.with_vector)
    ever = {uses[i].code.codings for i in lookback.ever.indices}
    own, related = ever.intersection(model.own), ever.intersection(model.related).difference(model.own)
    return list(_reasons(model, lookback, uses)), _best(own), _best(related)


def _reasons(model: Model, lookback: Lookback, uses: Sequence[CodeUse]) -> Iterator[Reason]:
    scorer = Scorer([model], uses)
    features = scorer.features(lookback)
    held = [model.features[i] for i in scorer.of_model(0, features).indices]
    recorded = {
        timing: {uses[i].code.codings for i in lookback.recorded(timing).indices} for timing in Timing
    }
    found = scorer.contributions(0, features)
    for position, amount in zip(found.feature.tolist(), found.amount.tolist(), strict=True):
        first = model.features[position]
        timings = [
            timing for timing in Timing if any((f.code, f.timing) == (first.code, timing) for f in held)
        ]
        spellings = {codings for timing in timings for codings in recorded[timing]}.intersection(
            first.reached_by
        )
        when = tuple(map(str, timings)) if model.method == "tuned" else ()
        yield Reason(
            first.code.vocabulary, first.code.code, first.name, amount, tuple(_best(spellings)), when
        )


def _best(recorded: set[Codings]) -> list[str]:
    return sorted({str(codings[0]) for codings in recorded})
