"""How much of a site's data maps, and what does not."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from phenorisk.errors import InputError
from phenorisk.records.layout import CodeUse, Note, SourceCode
from phenorisk.records.snapshot import Snapshot
from phenorisk.scoring.features import SiteFeatures
from phenorisk.scoring.withholding import main_vocabulary
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Domain
from phenorisk.vocabularies.terminology import Terminology

LEAST_SHARE_OF_DIAGNOSES = 0.02
# A source value can be free text or an identifier. It is shown if this many people share it, or if it is
# too short to be either.
SMALLEST_SHOWN = 11
_CODE_LIKE = re.compile(r"concept \d+|[A-Za-z]{0,3}[-.]?\d[-.\dA-Za-z]{0,4}(?:\.\w{1,4})?|family history|")


@dataclass(frozen=True)
class Share:
    table: str
    vocabulary: str
    route: str
    events: int
    events_resolved: int


@dataclass(frozen=True)
class Unresolved:
    table: str
    vocabulary: str
    code: str
    name: str
    route: str
    events: int


@dataclass(frozen=True)
class Coverage:
    people: int
    deaths: int
    visits: int
    events: int
    events_resolved: int
    events_ambiguous: int
    events_borrowing_icd10cm: int
    """WHO ICD-10 events that are read as ICD-10-CM, since no WHO map has them."""
    first_event: date | None
    last_event: date | None
    events_end: date | None
    tables: list[Share]
    unresolved: list[Unresolved]
    notes: list[Note]


def coverage(snapshot: Snapshot, features: SiteFeatures, terminology: Terminology, limit: int) -> Coverage:
    uses, manifest = snapshot.clinical_codes, snapshot.manifest
    events: Counter[tuple[str, str, str]] = Counter()
    resolved: Counter[tuple[str, str, str]] = Counter()
    missed: Counter[tuple[str, str, str, str, str]] = Counter()
    for use, reaches in zip(uses, features.resolved.tolist(), strict=True):
        code = use.code
        key = (code.table, code.codings[0].vocabulary if code.codings else "", code.route)
        events[key] += use.events
        resolved[key] += use.events * reaches
        if not reaches:
            missed[*key[:2], *_shown(use), code.route] += use.events

    def events_where(condition: Callable[[SourceCode], bool]) -> int:
        return sum(use.events for use in uses if condition(use.code))

    return Coverage(
        people=manifest.people,
        deaths=manifest.deaths,
        visits=sum(use.events for use in snapshot.codes[len(uses) :]),
        events=events.total(),
        events_resolved=resolved.total(),
        events_ambiguous=events_where(lambda code: code.route.startswith("ambiguous")),
        events_borrowing_icd10cm=events_where(lambda code: any(map(terminology.borrows, code.codings[:1]))),
        first_event=manifest.first_event,
        last_event=manifest.last_event,
        events_end=manifest.events_end,
        tables=[
            Share(*key, events[key], resolved[key])
            for key in sorted(+events, key=lambda k: (k[0], -events[k]))
        ],
        unresolved=[Unresolved(*key, count) for key, count in (+missed).most_common(limit)],
        notes=manifest.notes,
    )


def _shown(use: CodeUse) -> tuple[str, str]:
    code = use.code
    text, name = (code.codings[0].code, code.name) if code.codings else (code.name, "")
    # An NDC has a shape of its own, and it is the code that a site most often has to look up.
    is_concept = bool(code.codings) and (code.route != "source value" or code.codings[0].vocabulary == "NDC")
    if is_concept or use.people >= SMALLEST_SHOWN or _CODE_LIKE.fullmatch(text):
        return text, name
    return "(hidden)", f"values that fewer than {SMALLEST_SHOWN} people have"


def require_mapped(uses: Sequence[CodeUse], features: SiteFeatures, *, default_embeddings: bool) -> float:
    """The share of diagnoses that map. With almost none, every score would be near zero and mean nothing."""
    diagnoses = [
        (use.events, reaches)
        for use, reaches in zip(uses, features.resolved.tolist(), strict=True)
        if use.code.domain is Domain.DIAGNOSIS
    ]
    total, mapped = (
        sum(events for events, _ in diagnoses),
        sum(events for events, reaches in diagnoses if reaches),
    )
    if not total:
        raise InputError("Nothing mapped: the source has no diagnoses for the people in it.")
    if mapped >= LEAST_SHARE_OF_DIAGNOSES * total:
        return float(mapped / total)
    vocabulary = main_vocabulary(uses)
    if not vocabulary:
        cause = (
            "Most have no vocabulary: their concept ids are not in CONCEPT, and their source values are "
            "not plainly codes. Load the vocabulary tables, or set source_vocabularies. In FHIR, "
            "each coding needs its system."
        )
    elif vocabulary and ":" in vocabulary:
        cause = (
            f"Most are in the code system {vocabulary}, which is not known. Name its vocabulary under "
            "code_systems in the settings, or give a --crosswalk from it."
        )
    elif default_embeddings and vocabulary not in ICD_DIAGNOSES:
        cause = (
            f"Most are {vocabulary}, and neither the built-in maps, which cover ICD, nor the site's "
            f"vocabulary tables lead {vocabulary} to phecodes. Give --embeddings trained on a graph that has "
            f"{vocabulary} (`phenorisk graph build`), or a --crosswalk from {vocabulary} to Phecode."
        )
    else:
        cause = (
            f"Most are {vocabulary} codes that lead to no vector. Give other --embeddings, or a --crosswalk."
        )
    raise InputError(
        f"Almost nothing mapped: {mapped:,} of {total:,} diagnoses. {cause} `phenorisk inspect` lists the "
        "codes."
    )
