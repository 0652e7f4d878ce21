"""The choices that define a validation study."""

from dataclasses import dataclass
from datetime import date
from zlib import crc32

import numpy as np

from phenorisk.scoring.lookback import Window

# With fewer cases than this, nothing is estimated or learned.
FEWEST_CASES = 20
YEAR_DAYS = 365.25


@dataclass(frozen=True)
class Design:
    window: Window
    paper: bool = False
    """The published design, in place of the risk-set one."""
    gap_days: int = 180
    controls_per_case: int = 4
    caliper: float = 0.2
    """In standard deviations of the log count."""
    two_dates: bool = False
    max_cases: int = 25_000
    landmark: date | None = None
    horizon_years: int | None = None
    bootstraps: int = 10_000
    seed: int = 0

    def random(self, *purpose: str) -> np.random.Generator:
        """One stream per purpose, so that a phenotype's figures do not depend on the others in a run."""
        return np.random.default_rng([self.seed, *(crc32(word.encode()) for word in purpose)])
