"""When a site's clinical events end."""

import numpy as np
from numpy.typing import NDArray

SPAN_DAYS = 90


def last_busy_day(events_per_day: NDArray[np.int64]) -> int:
    """The position of the last day with events, leaving out a thin tail of stray dates.

    A date is stray when the 90 days up to it hold under 1% of the events of the busiest 90 days (or under
    three, in all but the smallest data). No more than 1% of events, or three, are ever called stray.
    """
    so_far = np.cumsum(events_per_day)
    in_span = so_far - np.concatenate([np.zeros(SPAN_DAYS, np.int64), so_far])[: len(so_far)]
    busiest, total = in_span.max(), so_far[-1]
    busy = in_span >= max(busiest / 100, min(3, busiest / 4))
    too_many_from_here = total - so_far + events_per_day > max(total / 100, 3)
    return int(np.flatnonzero((events_per_day > 0) & (busy | too_many_from_here))[-1])
