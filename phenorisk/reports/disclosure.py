"""Keeping small counts of people out of the report, also where a total or a curve would give them away."""

from collections.abc import Sequence

import numpy as np

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.validation.findings import SMALLEST_COUNT, Curve, Findings

STEP = 5


def rounded(count: float) -> int:
    """Upward, so that no count that is shown reads as a small one. Differences of two are then inexact."""
    return int(-(-count // STEP) * STEP)


def shown(count: float | None) -> str:
    if count is None:
        return ""
    return f"under {SMALLEST_COUNT}" if count < SMALLEST_COUNT else f"{rounded(count):,}"


def blurred(shares: Floats) -> Floats:
    """To two significant digits, since a plot's coordinates would spell out each exact fraction."""
    return np.array([float(f"{share:.2g}") for share in shares.flat]).reshape(shares.shape)


def spaced(cumulative: Sequence[Sequence[int]], totals: Sequence[int]) -> list[int]:
    """The rows of running counts that are far enough from zero, from each other and from their totals."""
    kept, last = [], np.zeros(len(totals))
    for row, counts in enumerate(map(np.array, cumulative)):
        if min(*(counts - last), *(totals - counts)) >= SMALLEST_COUNT:
            kept.append(row)
            last = counts
    return kept


def curve_points(curve: Curve) -> list[int]:
    """Each step takes in enough deaths, and leaves enough people at risk."""
    steps = spaced(curve.deaths[:, None].tolist(), [int(curve.at_risk[0])])
    return [point for point in steps if curve.at_risk[point] >= SMALLEST_COUNT]


def threshold_rows(findings: Findings) -> list[str]:
    """Subgroup names, highest first. Predictive value and sensitivity would give away these counts."""
    alerted, ppv = findings.named("cases_alerted"), findings.named("ppv")
    if not alerted:
        return []
    names = list(reversed(alerted))
    cases, people = (findings.named(name)["all"].n or 0 for name in ("landmark_cases", "incidence"))
    counts = [(true := alerted[name].n or 0, (ppv[name].n or 0) - true) for name in names]
    return [names[row] for row in spaced(counts, [cases, people - cases])]
