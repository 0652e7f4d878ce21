"""Vectors that need no training. A transformer that does not beat them has earned nothing."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from phenorisk.embeddings.core import AKIN, Core, reduced
from phenorisk.embeddings.graph import Graph, Matrix, averaging, unit_rows

_WIDTH = 128
BEST = "spectral+names"


def baselines(graph: Graph, names: Matrix, seed: int) -> dict[str, Matrix]:
    core = reduced(graph)
    core = core.with_edges(core.relation != AKIN)
    noise = np.random.default_rng(seed).standard_normal((len(graph), _WIDTH), np.float32)
    parts = [_spectral(core, seed), _smoothed(core.adjacency, names[core.rows])]
    return {
        "smoothed noise": _smoothed(graph.adjacency, noise),
        "names": names,
        BEST: unit_rows(np.hstack([names, *(unit_rows(core.spread @ part) for part in parts)])),
    }


def _smoothed(adjacency: sparse.csr_array, vectors: Matrix) -> Matrix:
    mean = averaging(adjacency + sparse.eye_array(len(vectors), dtype=np.float32))
    return unit_rows(mean @ (mean @ vectors))


def _spectral(core: Core, seed: int) -> Matrix:
    """The leading eigenvectors of the normalised adjacency, regularised so that small islands take none."""
    degree = core.adjacency.sum(axis=1)
    scale = sparse.diags_array((degree + max(degree.mean(), 1)) ** -0.5)
    # The shift makes the largest eigenvalues the largest singular values.
    shifted = scale @ core.adjacency @ scale + sparse.eye_array(len(core), dtype=np.float32)
    axes, strength, _ = randomized_svd(shifted, _WIDTH, n_oversamples=64, n_iter=30, random_state=seed)
    return unit_rows(axes * np.maximum(strength - 1, 0) * (degree > 0)[:, None])
