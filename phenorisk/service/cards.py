"""Which assessments are worth a clinician's attention, and how a card words them."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence

from phenorisk.pipeline.rows import REASONS_FROM_PERCENTILE
from phenorisk.results.assessments import Assessment
from phenorisk.service.catalogue import Threshold

_LONGEST_SUMMARY, _LONGEST_NAME = 139, 200
_MARKUP = re.compile(r"[!-/:-@\[-`{-~]")
_SUMMARY = "Risk flag, not a diagnosis: record resembles those of patients later diagnosed with "


def alerting(
    found: Iterable[Assessment], thresholds: Mapping[str, Sequence[Threshold]], most: int
) -> list[tuple[Assessment, Threshold]]:
    """Each with the highest threshold that it meets, the surest first."""
    alerts = []
    for one in found:
        if one.status == "scored" and one.percentile is not None:
            met = [
                cut for cut in thresholds.get(one.published.phecode, ()) if one.percentile >= cut.percentile
            ]
            alerts += [(one, met[0])] if met else []
    return sorted(alerts, key=lambda alert: (alert[1].ppv, alert[0].percentile), reverse=True)[:most]


def card(found: Assessment, threshold: Threshold) -> dict[str, object]:
    name = _one_line(found.published.name)
    room = _LONGEST_SUMMARY - len(_SUMMARY)
    return {
        "uuid": str(uuid.uuid4()),
        "summary": _SUMMARY + (name if len(name) <= room else f"{name[: room - 1]}…"),
        "detail": "\n\n".join(_paragraphs(found, threshold)),
        "indicator": "info",
        "source": {"label": "phenorisk"},
    }


def _paragraphs(found: Assessment, threshold: Threshold) -> Iterable[str]:
    name, days = _as_text(found.published.name), found.published.horizon_days
    years = round(days / 365.25) if days else None
    within = f"within {years} year{'s' * (years != 1)}" if years else "during follow-up"
    yield (
        f"**This is not a diagnosis.** No code for {name} was found in the record before {found.index_date}. "
        f"The record resembles the run-up to it more than those of {int(found.percentile or 0)}% of "
        f"undiagnosed patients here, and {int(found.adjusted_percentile or 0)}% of those of like sex, age "
        "and use of care."
    )
    yield (
        f"Of this site's patients in the top {100 - threshold.percentile:g}%, about {threshold.ppv:.0%} had "
        f"the diagnosis recorded {within}."
    )
    if found.probability is not None:
        yield f"For this patient the estimated chance of that is {found.probability:.0%}."
    if reasons := [
        text or f"{vocabulary} {code}" for vocabulary, code, text, adds in found.reasons if adds > 0
    ]:
        yield "What counts most in the record:"
        yield "\n".join(f"- {_as_text(reason)}" for reason in reasons)
    elif found.person_id is not None and (found.percentile or 0) < REASONS_FROM_PERCENTILE:
        yield "The codes behind this score are not stored: they are kept for the top 10% only."
    if found.related_diagnosis:
        yield "The record has a closely related diagnosis, which may explain the resemblance."
    if found.unread_diagnoses:
        yield "Some diagnoses in the record could not be interpreted. One of them may be this one."
    yield "Consider whether a review is due."


def _one_line(text: str) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def _as_text(text: str) -> str:
    """In Markdown a backslash makes any punctuation literal: no link, image or HTML survives."""
    return _MARKUP.sub(r"\\\g<0>", _one_line(text)[:_LONGEST_NAME])
