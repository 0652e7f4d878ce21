"""What is believed of the weights before any outcome is seen.

A code's weight is expected to follow its cosine to the disease. Codes are expected to have like weights if
they have like vectors, or occur in like patients. That amounts to a regression on patient vectors, folded
into one weight for each code.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from phenorisk.scoring.arrays import Floats
from phenorisk.scoring.lookback import Timing

_EXPECTED_PER_COSINE = 0.3
# Timings nest, so a recent code also has the weights of the longer spans.
_SPREAD = {Timing.EVER: 1.0, Timing.WINDOW: 0.7, Timing.YEAR: 0.5, Timing.HIGH: 1.5, Timing.LOW: 1.5}
# The spread of each shared term, against that of a single code's own.
_ANY_CODE, _COSINE, _VECTOR = 1.0, 3.0, 0.5
_VECTOR_WIDTH, _PATTERNS = 64, 4


@dataclass(frozen=True)
class Prior:
    """weights = mean + freedom * (shared @ a + own * b), in which a and b are standard normal."""

    mean: Floats
    shared: Floats
    own: Floats


def patterns(held: csr_array) -> Floats:
    """From people by codes, each code's part in the main ways in which the people differ."""
    share = held.sum(axis=0) / held.shape[0]
    # The added term keeps a code that a handful have from making a pattern of its own.
    scale = 1 / np.sqrt(share * (1 - share) + 0.005)
    axes = randomized_svd(csr_array(held * scale), min(_PATTERNS, *held.shape), random_state=0)[2]
    return np.asarray(axes.T * scale[:, None])


def prior(unit: Floats, target: Floats, in_patterns: Floats, timings: Sequence[Timing]) -> Prior:
    """`target` is the disease's vector. The others have a row for each feature."""
    cosine = (unit @ target).clip(min=0)
    centred = unit - unit.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_VECTOR_WIDTH:]
    terms = np.c_[np.full(len(unit), _ANY_CODE), _COSINE * cosine, _VECTOR * centred @ axes, in_patterns]
    spread = np.array([_SPREAD[timing] for timing in timings])
    shared = [terms * (spread * np.equal(timings, timing))[:, None] for timing in sorted(set(timings))]
    is_span = np.isin(timings, [Timing.EVER, Timing.WINDOW])
    return Prior(_EXPECTED_PER_COSINE * cosine * is_span, np.hstack(shared), spread)
