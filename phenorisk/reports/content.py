"""What a report is made from. Nothing in it describes one person."""

from dataclasses import dataclass
from datetime import date

from phenorisk.scoring.model import Feature
from phenorisk.scoring.validation.findings import Findings


@dataclass(frozen=True)
class Section:
    phecode: str
    name: str
    scorecard_id: str
    verdict: str
    scored: int
    findings: Findings
    features: list[Feature]
    """Heaviest first, and without those that few people have."""


@dataclass(frozen=True)
class Mapped:
    table: str
    vocabulary: str
    events: int
    events_resolved: int


@dataclass(frozen=True)
class Checked:
    name: str
    meaning: str
    exceeded: float | None
    """The threshold, if the check warned."""
    subjects: list[str]


@dataclass(frozen=True)
class Report:
    run_id: str
    version: str
    note: str
    as_of: date | None
    method: str
    people: int
    landmark: str | None
    sections: list[Section]
    withheld: dict[str, str]
    coverage: list[Mapped]
    checks: list[Checked]
    settings: dict[str, object]
