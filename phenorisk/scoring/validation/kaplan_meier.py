"""The Kaplan-Meier curve and its bootstrap."""

import numpy as np

from phenorisk.scoring.arrays import Flags, Floats, Rows
from phenorisk.scoring.validation.findings import Curve

_CELLS_AT_ONCE = 2_000_000


def kaplan_meier(
    quartile: int, time: Rows, died: Flags, days: Rows, bootstraps: int, random: np.random.Generator
) -> Curve:
    """The curve on each of `days`, with the 2.5th and 97.5th percentiles of resampling the people.

    People who die one after another, with nobody leaving and none of `days` in between, are interchangeable
    to the curve, and so are people who leave one after another. A resample is therefore just a multinomial
    draw of how many fall in each such cell.
    """
    order = np.lexsort((~died, time))
    time, died = time[order], died[order]
    segment = days.searchsorted(time)
    fatal = died & (segment < len(days))
    firsts = np.flatnonzero(np.diff(2 * segment + fatal, prepend=-1))
    sizes = np.diff(firsts, append=len(time))
    cells_by = segment[firsts].searchsorted(np.arange(len(days)), side="right")

    def curves(counts: Rows) -> Floats:
        at_risk = len(time) - counts.cumsum(axis=1) + counts
        steps = np.ones((len(counts), len(sizes) + 1))
        steps[:, 1:] -= counts * fatal[firsts] / np.maximum(at_risk, 1)
        return steps.cumprod(axis=1)[:, cells_by]

    chunks = np.array_split(np.arange(bootstraps), bootstraps * len(sizes) // _CELLS_AT_ONCE + 1)
    drawn = np.concatenate([curves(random.multinomial(len(time), sizes / len(time), len(c))) for c in chunks])
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    at_risk, deaths = len(time) - time.searchsorted(days), time[died].searchsorted(days, side="right")
    return Curve(quartile, days, curves(sizes[None])[0], low, high, at_risk, deaths)
