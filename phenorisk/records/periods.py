"""Observation periods that neither overlap nor touch."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.records.layout import PERIODS


def joined(person: NDArray[np.int64], start: NDArray[np.int64], end: NDArray[np.int64]) -> pa.Table:
    """`person` is a row of a shard."""
    order = np.lexsort((start, person))
    person, start, end = person[order], start[order], end[order]
    # Offsetting each person's days keeps one running maximum from leaking between people.
    offset = person << 33
    reach = np.maximum.accumulate(offset + end)
    opens = np.ones(len(person), bool)
    opens[1:] = (offset + start)[1:] > reach[:-1] + 1
    closes = np.roll(opens, -1)
    columns = (person[opens], start[opens], (reach - offset)[closes])
    return pa.table([pa.array(column.astype(np.int32)) for column in columns], PERIODS.names).cast(PERIODS)
