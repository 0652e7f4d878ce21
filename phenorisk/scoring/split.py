"""Who a model may learn from, and who is kept back to judge it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.scoring.arrays import Floats

# Up to this many rows with one identifier may be one person. More are a placeholder, such as "redacted".
_MOST_NAMESAKES = 10


@dataclass(frozen=True)
class Split:
    seed: int
    held_out_share: float
    """People whose lot is under this are held out."""


def lots(people: pa.Table, seed: int) -> Floats:
    """A number in [0, 1) for each person. It follows the site's own identifier, which outlives a reload."""
    from pandas.util import hash_array

    distinct, rows = pc.value_counts(people["source_id"]).flatten()
    unusable = pc.is_in(people["source_id"], distinct.filter(pc.greater(rows, _MOST_NAMESAKES)))
    own = pc.if_else(unusable, None, people["source_id"])
    names = pc.coalesce(own, people["person_id"].cast(pa.string()))
    hashes = hash_array(names.to_numpy(), hash_key=f"{seed:016x}", categorize=False)
    return np.asarray((hashes >> np.uint64(11)) / 2.0**53)
