"""Holding observations to their thresholds, with Great Expectations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Literal

from phenorisk.errors import GateError
from phenorisk.quality.rules import RULES, Observation

Severity = Literal["warn", "fail"]
_NAMED_IN_AN_ERROR = 8


@dataclass(frozen=True)
class Policy:
    """The site's changes to the default thresholds."""

    warn_above: Mapping[str, float]
    fail_above: Mapping[str, float]
    min_size: int
    accept_drift: bool

    def thresholds(self, seen: Observation) -> Iterator[tuple[Severity, float]]:
        rule = RULES[seen.rule]
        warn = self.warn_above.get(seen.rule, rule.warn_above)
        fail = self.fail_above.get(seen.rule, rule.fail_above)
        too_few = seen.size < self.min_size and seen.rule not in self.fail_above
        if too_few or (rule.is_drift and self.accept_drift):
            warn, fail = min(warn, fail), inf
        if warn < inf:
            yield "warn", warn
        if fail < inf:
            yield "fail", fail


@dataclass(frozen=True)
class Check:
    stage: str
    rule: str
    subject: str
    severity: Severity
    passed: bool
    observed: float | None
    """None if it was not a finite number."""
    threshold: float

    @property
    def name(self) -> str:
        return f"{self.rule}: {self.subject}" if self.subject else self.rule

    def __str__(self) -> str:
        value = "not finite" if self.observed is None else f"{self.observed:.3g}, over {self.threshold:g}"
        return f"{self.name} is {value} ({RULES[self.rule].meaning})"


def judge(stage: str, observations: Sequence[Observation], policy: Policy) -> list[Check]:
    from phenorisk.quality.expectations import unexpected

    tests = [(seen, *limit) for seen in observations for limit in policy.thresholds(seen)]
    failed = unexpected([seen.value for seen, _, _ in tests], [threshold for _, _, threshold in tests])
    return [
        Check(stage, seen.rule, seen.subject, severity, row not in failed, _finite(seen.value), threshold)
        for row, (seen, severity, threshold) in enumerate(tests)
    ]


def _finite(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def refusal(checks: Sequence[Check]) -> GateError | None:
    failed = [check for check in checks if check.severity == "fail" and not check.passed]
    if not failed:
        return None
    lines = [f"  {check}" for check in failed[:_NAMED_IN_AN_ERROR]]
    if len(failed) > len(lines):
        lines.append(f"  and {len(failed) - len(lines):,} more, listed in phenorisk_check")
    remedy = (
        "If the change is real, run once with --accept-drift."
        if all(RULES[check.rule].is_drift for check in failed)
        else "The setting fail_above changes a threshold."
    )
    heading = f"The {failed[0].stage} gate failed. Nothing was published, and earlier scores stay current."
    return GateError("\n".join([heading, *lines, f"Check that the source is wholly loaded. {remedy}"]))
