"""The step that writes a run's report."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from phenorisk.errors import InputError
from phenorisk.pipeline.coverage import Coverage
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.summary import RunSummary
from phenorisk.quality.gate import Check
from phenorisk.quality.rules import RULES
from phenorisk.records.layout import CodeUse
from phenorisk.reports.content import Checked, Mapped, Report, Section
from phenorisk.results.publish import Run
from phenorisk.results.target import Target
from phenorisk.scoring.model import Model
from phenorisk.scoring.validation.findings import SMALLEST_COUNT, Findings

DEFAULT_FILE = "phenorisk-report.html"
# Not where the data is: a report travels further than a settings file does.
_SHOWN = ("method", "top_k", "lookback_years", "inactive_days", "seed")
_SHOWN_IF_USED = (
    "two_dates",
    "controls_per_case",
    "choose_k",
    "no_validate",
    "min_age",
    "max_age",
    "include_cohort",
    "exclude_cohort",
    "accept_drift",
)
_SHOWN_IF_VALIDATED = ("caliper", "max_cases", "bootstraps")


def report_file(settings: Settings, target: Target) -> Path | None:
    """Fails now if writing there would fail at the end of a long run."""
    if settings.no_validate and not settings.report:
        return None
    beside = target.location.parent if isinstance(target.location, Path) else Path.cwd()
    file = (settings.report or beside / DEFAULT_FILE).expanduser()
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"--report must name a file that ends in .html, unlike {file}.")
    if not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"Cannot write the report to {file}: no such folder, or read-only. Give --report.")
    return file


def write_report(
    file: Path,
    settings: Settings,
    run: Run,
    summary: RunSummary,
    models: Sequence[Model],
    findings: Mapping[str, Findings],
    uses: Sequence[CodeUse],
) -> None:
    """`models` are those of the summary's first phenotypes: the ones that this run built."""
    from phenorisk.reports.page import render  # matplotlib takes a second to import

    common = {use.code.codings for use in uses if use.people >= SMALLEST_COUNT}
    sections = [
        Section(
            p.phecode,
            p.name,
            p.scorecard_id,
            p.verdict,
            p.scored,
            findings[p.phecode],
            [feature for feature in model.features if not common.isdisjoint(feature.reached_by)],
        )
        for p, model in zip(summary.phenotypes[: len(models)], models, strict=True)
    ]
    report = Report(
        run_id=run.run_id,
        version=run.version,
        note=settings.report_note,
        as_of=run.as_of,
        method=run.method,
        people=summary.coverage.people,
        landmark=summary.landmark,
        sections=sections,
        withheld=summary.withheld,
        coverage=_by_vocabulary(summary.coverage),
        checks=_outcomes(summary.checks),
        settings=_shown(settings) | {"embeddings": run.embeddings_checksum[:12]},
    )
    try:
        file.write_text(render(report), "utf-8")
    except OSError as error:
        raise InputError(
            f"Run {run.run_id} is published, but {file} cannot be written: {error.strerror}."
        ) from None


def _by_vocabulary(coverage: Coverage) -> list[Mapped]:
    events: Counter[tuple[str, str]] = Counter()
    resolved: Counter[tuple[str, str]] = Counter()
    for part in coverage.tables:
        events[part.table, part.vocabulary] += part.events
        resolved[part.table, part.vocabulary] += part.events_resolved
    return [Mapped(*key, events[key], resolved[key]) for key in events]


def _outcomes(checks: Sequence[Check]) -> list[Checked]:
    """Without the observed shares, from which small counts could be worked out."""
    outcomes = []
    for rule in dict.fromkeys(check.rule for check in checks):
        warned = [check for check in checks if check.rule == rule and not check.passed]
        subjects = [check.subject for check in warned if check.subject]
        outcomes.append(Checked(rule, RULES[rule].meaning, warned[0].threshold if warned else None, subjects))
    return outcomes


def _shown(settings: Settings) -> dict[str, object]:
    names = [*_SHOWN, *(name for name in _SHOWN_IF_USED if getattr(settings, name))]
    if settings.method == "tuned" or settings.choose_k:
        names.append("held_out_share")
    if not settings.no_validate:
        names += _SHOWN_IF_VALIDATED if settings.method == "paper" else ("gap_days", *_SHOWN_IF_VALIDATED)
    values = {name: getattr(settings, name) for name in names}
    return values | ({"cohort": ", ".join(settings.cohort)} if settings.cohort else {})
