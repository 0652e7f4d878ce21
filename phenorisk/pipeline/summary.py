"""What a run tells its caller."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from phenorisk.pipeline.coverage import Coverage
from phenorisk.quality.gate import Check
from phenorisk.scoring.lookback import Status
from phenorisk.scoring.model import Model
from phenorisk.scoring.validation.findings import Findings


@dataclass(frozen=True)
class PhenotypeSummary:
    phecode: str
    name: str
    scorecard_id: str
    verdict: str
    features: int
    scored: int
    diagnosed: int
    insufficient_history: int
    inactive: int
    concordance: float | None
    auc_gain: float | None
    gives_probability: bool
    notes: list[str]


@dataclass(frozen=True)
class RunSummary:
    run_id: str
    as_of: date | None
    """None for last-record."""
    method: str
    results: str
    report: Path | None
    landmark: str | None
    phenotypes: list[PhenotypeSummary]
    withheld: dict[str, str]
    coverage: Coverage
    checks: list[Check]
    has_scores: bool
    promoted: list[str]
    """The phenotypes whose promoted scorecard is now this run's."""
    pruned: list[str]


def summarise(model: Model, scorecard_id: str, findings: Findings, by_status: list[int]) -> PhenotypeSummary:
    return PhenotypeSummary(
        phecode=model.phenotype.id,
        name=model.phenotype.name,
        scorecard_id=scorecard_id,
        verdict=findings.verdict.value,
        features=len(model.features),
        **{status.name.lower(): by_status[status] for status in Status if status is not Status.NO_ROW},
        concordance=findings.overall("concordance").value,
        auc_gain=findings.overall("auc_gain").value,
        gives_probability=model.gives_probability,
        notes=findings.notes,
    )
