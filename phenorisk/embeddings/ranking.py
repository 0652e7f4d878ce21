"""How well cosines pick out true pairs from pairs of the same vocabularies that are not linked."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenorisk.embeddings.graph import Indices, Mask, Matrix

_DECOYS = 50
_CHUNK = 1_024


@dataclass(frozen=True)
class Ranking:
    auc: float
    mrr: float


@dataclass(frozen=True)
class Trials:
    """Each pair, from both ends, with decoys in place of its target."""

    anchor: Indices
    target: Indices
    decoys: Indices
    fair: Mask

    @classmethod
    def of(
        cls, head: Indices, tail: Indices, stratum: Indices, linked: Any, random: np.random.Generator
    ) -> Self:
        """Decoys share the target's stratum, and are not `linked` (a sparse matrix) to the anchor."""
        anchor, target = np.concatenate([head, tail]), np.concatenate([tail, head])
        order = np.argsort(stratum, kind="stable")
        first, last = (np.searchsorted(stratum[order], stratum[target], side) for side in ("left", "right"))
        decoys = order[random.integers(first[:, None], last[:, None], (len(target), _DECOYS))]
        fair = (decoys != anchor[:, None]) & (decoys != target[:, None])
        if len(anchor):
            fair &= linked[np.repeat(anchor, _DECOYS), decoys.ravel()].reshape(decoys.shape) == 0
        usable = fair.any(axis=1)
        return cls(anchor[usable], target[usable], decoys[usable], fair[usable])

    def __len__(self) -> int:
        return len(self.anchor)

    def losses(self, unit: Matrix) -> NDArray[np.float64]:
        """For each trial, the share of its decoys that come nearer than the target. A tie counts a half."""
        shares = []
        for start in range(0, len(self), _CHUNK):
            part = slice(start, start + _CHUNK)
            candidates = unit[np.column_stack([self.target[part], self.decoys[part]])]
            cosines = np.einsum("ijk,ik->ij", candidates, unit[self.anchor[part]])
            beaten = (np.sign(cosines[:, 1:] - cosines[:, :1]) + 1) / 2
            shares.append(beaten.mean(axis=1, where=self.fair[part], dtype=np.float64))
        return np.concatenate(shares)

    def rank(self, unit: Matrix) -> Ranking:
        losses = self.losses(unit)
        return Ranking(float(1 - losses.mean()), float((1 / (1 + _DECOYS * losses)).mean()))
