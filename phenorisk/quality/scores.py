"""Whether the rows that are about to be published are the right ones, and hold possible values."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phenorisk.scoring.lookback import Status

_SCORED = Status.SCORED.name.lower()
_STATUSES = [status.name.lower() for status in Status if status is not Status.NO_ROW]


def wrong_rows(rows: pa.RecordBatch, expected: NDArray[np.int64]) -> int:
    """`expected` has the person_id of each row that there should be, in order."""
    found = rows["person_id"].to_numpy()
    if np.array_equal(found, expected):
        return 0
    distinct = np.unique(found)
    return len(np.setxor1d(distinct, expected)) + len(found) - len(distinct)


def wrong_values(rows: pa.RecordBatch) -> int:
    """Only `scored` people have percentiles, and only they may have a probability."""
    names, status = rows["status"].dictionary.to_pylist(), rows["status"].indices.to_numpy()
    is_scored = (np.array(names) == _SCORED)[status]
    right = np.isin(names, _STATUSES)[status] & np.isfinite(rows["score"].to_numpy(zero_copy_only=False))
    for name in ("percentile", "adjusted_percentile"):
        right &= np.where(is_scored, _between(rows[name], 100), _is_null(rows[name]))
    right &= _is_null(rows["probability"]) | (is_scored & _between(rows["probability"], 1))
    return int(np.count_nonzero(~right))


def _is_null(column: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(column.is_null())


def _between(column: pa.Array, most: float) -> NDArray[np.bool_]:
    values = column.to_numpy(zero_copy_only=False)
    return np.asarray((values >= 0) & (values <= most))
