"""Neighbour sampling: the piece of a graph that one mini-batch needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from phenorisk.embeddings.core import Core
from phenorisk.embeddings.graph import Indices, Mask


@dataclass(frozen=True)
class Sampler:
    """A core's arcs by target. Sources of small vocabularies weigh more, so that they are not crowded out."""

    core: Core
    by_target: Indices
    start: Indices
    weight: NDArray[np.floating]

    @classmethod
    def of(cls, core: Core) -> Self:
        source, target, _ = core.arcs
        by_target = np.argsort(target, kind="stable")
        start = np.searchsorted(target[by_target], np.arange(len(core) + 1))
        return cls(core, by_target, start, np.bincount(core.vocabulary)[core.vocabulary[source]] ** -0.5)

    def around(
        self, seeds: Indices, hops: int, neighbours: int, hidden: Mask, random: np.random.Generator
    ) -> tuple[Indices, Indices]:
        """The nodes reached, in order, and the arcs taken. Each node is expanded once."""
        reached = np.zeros(len(self.core), bool)
        reached[seeds] = True
        frontier, taken = np.flatnonzero(reached), []
        for _ in range(hops):
            taken.append(self._into(frontier, neighbours, hidden, random))
            sources = np.unique(self.core.arcs[0][taken[-1]])
            frontier = sources[~reached[sources]]
            reached[frontier] = True
        return np.flatnonzero(reached), np.concatenate(taken)

    def _into(self, nodes: Indices, neighbours: int, hidden: Mask, random: np.random.Generator) -> Indices:
        counts = self.start[nodes + 1] - self.start[nodes]
        offsets = np.repeat(self.start[nodes] - (np.cumsum(counts) - counts), counts)
        arcs = self.by_target[offsets + np.arange(counts.sum())]
        arcs = arcs[~hidden[arcs]]
        target = self.core.arcs[1][arcs]
        # The first few to finish an exponential race are a weighted sample without replacement.
        finish = random.exponential(size=len(arcs)) / self.weight[arcs]
        order = np.argsort(target + finish / (1 + finish.max(initial=0)))
        return np.asarray(arcs[order[np.arange(len(arcs)) - np.searchsorted(target, target) < neighbours]])
