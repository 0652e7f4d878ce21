"""How a run's aggregates differ from those of an earlier run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from phenorisk.quality.rules import Observation


@dataclass(frozen=True)
class Measure:
    name: str
    subject: str
    value: float
    basis: str = ""
    """Stands for the settings that it depends on. A change that they explain is not drift."""


def observe_drift(earlier: Iterable[Measure], now: Sequence[Measure]) -> Iterator[Observation]:
    alike = {(measure.name, measure.subject, measure.basis) for measure in now}
    was = {(m.name, m.subject): m.value for m in earlier if (m.name, m.subject, m.basis) in alike}
    for measure in now:
        name, subject = measure.name, measure.subject
        if (before := was.get((name, subject))) is None:
            continue
        if name in ("mean", "spread"):
            shift = abs(measure.value - before)
            # Scores that were all equal give no scale to measure a shift on.
            if spread := was["spread", subject]:
                yield Observation(f"{name}_shift", subject, shift / spread, was["scored", subject])
        elif before:
            size = was["events", subject] if name == "mapping" else before
            fall = max(1 - measure.value / before, 0)
            yield Observation(f"{name}_lost", subject, fall, min(size, was.get(("people", ""), inf)))
