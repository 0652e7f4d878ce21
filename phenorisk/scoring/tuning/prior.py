"""What is believed of the weights before any case is seen.

A code's weight is expected to follow its cosine to the disease, and codes with like vectors to have like
weights. The second amounts to a regression on patient vectors, folded into one weight for each code.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.lookback import Timing

# In log odds. Timings nest, so a recent code also has the weights of the longer spans.
_SPREAD = {Timing.EVER: 1.0, Timing.WINDOW: 0.7, Timing.YEAR: 0.5, Timing.HIGH: 1.0, Timing.LOW: 1.0}
_EXPECTED_PER_COSINE = 0.2
_ANY_CODE, _COSINE, _VECTOR = 0.1, 0.3, 0.2
_VECTOR_WIDTH = 64


@dataclass(frozen=True)
class Prior:
    """weights = mean + shared @ a + freedom * own * b, in which a and b are standard normal."""

    mean: Floats
    shared: Floats
    own: Floats


def prior(unit: Floats, target: Floats, timings: Sequence[Timing]) -> Prior:
    """`unit` has each feature's vector, and `target` is the disease's."""
    cosine = (unit @ target).clip(min=0)
    centred = unit - unit.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_VECTOR_WIDTH:]
    terms = np.column_stack([np.full(len(unit), _ANY_CODE), _COSINE * cosine, _VECTOR * centred @ axes])
    spread = np.array([_SPREAD[timing] for timing in timings])
    shared = [terms * (spread * np.equal(timings, timing))[:, None] for timing in sorted(set(timings))]
    is_span = np.isin(timings, [Timing.EVER, Timing.WINDOW])
    return Prior(_EXPECTED_PER_COSINE * cosine * is_span, np.hstack(shared), spread)
