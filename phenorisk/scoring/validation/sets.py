"""The shape of matched sets, and the conditional likelihood that compares people only within them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats, Rows


@dataclass(frozen=True)
class Sets:
    number: Rows
    """Each member's set, counting up from 0. A set's first member is its case."""

    def __len__(self) -> int:
        return len(self.case_rows)

    @cached_property
    def is_case(self) -> Flags:
        return np.asarray(np.diff(self.number, prepend=-1) > 0)

    @cached_property
    def case_rows(self) -> Rows:
        return np.flatnonzero(self.is_case)

    @cached_property
    def weight(self) -> Floats:
        """A set's controls together weigh as much as its case, as in a 1:1 sample."""
        return np.where(self.is_case, 1, 1 / (np.bincount(self.number) - 1)[self.number])

    def of_case(self) -> Rows:
        """For each member, the row of its set's case."""
        return self.case_rows[self.number]

    def total(self, values: Floats | Flags) -> Floats:
        return np.add.reduceat(values, self.case_rows, dtype=np.float64)

    def chances(self, log_odds: Floats) -> Floats:
        """Each member's chance of being the one case of its set."""
        odds = np.exp(log_odds - np.maximum.reduceat(log_odds, self.case_rows)[self.number])
        return odds / self.total(odds)[self.number]

    def loss(self, log_odds: Floats, counted: Flags | bool = True) -> tuple[float, Floats]:
        """Minus the conditional log-likelihood of the counted sets, and its slope in the log odds."""
        chance = self.chances(log_odds)
        lost = -np.log(chance[self.is_case & counted].clip(min=1e-300)).sum()
        return float(lost), (chance - self.is_case) * counted
