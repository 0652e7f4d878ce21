"""A model: what turns a graph and its names into a vector for every node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from phenorisk.embeddings.core import Core, node_types, reduced, whole
from phenorisk.embeddings.graph import Graph, Indices, Matrix, averaging, unit_rows
from phenorisk.embeddings.names import NameEncoder, name_vectors
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.recipe import Recipe
from phenorisk.embeddings.training import Passes

_NAME_WIDTH = 96
_NAME_HOPS = 3
# How much a leaf's own name moves it from the mean of its neighbours. This doubles with each further hop from
# the core, or a distant cousin in a hierarchy would pass for the disease itself.
_OWN_NAME = 0.3


@dataclass(frozen=True)
class Inputs:
    graph: Graph
    core: Core
    names: Matrix

    @classmethod
    def of(cls, graph: Graph, encoder: NameEncoder | None, recipe: Recipe, seed: int) -> Self:
        """With no encoder the input is the paper's Xavier noise."""
        if encoder:
            return cls(graph, reduced(graph), name_vectors(graph, encoder))
        noise = torch.empty(len(graph), recipe.dimension)
        torch.nn.init.xavier_uniform_(noise, generator=torch.Generator().manual_seed(seed))
        return cls(graph, whole(graph), unit_rows(noise.numpy()))

    @cached_property
    def described(self) -> Matrix:
        """Each core node's name, with those of the leaves that belong to it."""
        gathered = unit_rows(averaging(self.core.spread.T) @ self.names)
        return unit_rows(self.names[self.core.rows] + gathered)

    @cached_property
    def smoothed(self) -> Matrix:
        """Names diffused over the core. They keep the broad likeness that training trades for sharp edges."""
        mean, hops = averaging(self.core.adjacency), [self.described]
        for _ in range(_NAME_HOPS):
            hops.append(unit_rows(mean @ hops[-1]))
        return unit_rows(np.sum(hops, axis=0))

    def features(self, device: torch.device) -> Tensor:
        return _features(self.described, device)


def _features(unit: Matrix, device: torch.device) -> Tensor:
    return torch.as_tensor(unit * np.float32(unit.shape[1] ** 0.5), device=device)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    network: Network
    name_basis: Matrix

    @classmethod
    def of(cls, recipe: Recipe, network: Network, inputs: Inputs) -> Self:
        smoothed = inputs.smoothed.astype(np.float64)
        axes = np.linalg.eigh(smoothed.T @ smoothed)[1][:, ::-1]
        return cls(recipe, network, np.ascontiguousarray(axes[:, :_NAME_WIDTH], np.float32))

    def embed(self, inputs: Inputs) -> Matrix:
        """Unit vectors; zero for a node with no name and no path to the core."""
        core = inputs.core
        learned = Passes(self.network, core, inputs.features(self.network.device), self.recipe).vectors()
        if not self.recipe.inductive:
            return learned
        leaf = np.asarray(inputs.names.any(axis=1))
        leaf[core.rows] = False
        own = _OWN_NAME * 2 ** (core.distance[leaf, None].clip(1, 10).astype(np.float32) - 1)
        learned = unit_rows(core.spread @ learned)
        learned[leaf] += own * self._by_name_alone(inputs.names[leaf], node_types(inputs.graph)[leaf])
        named = unit_rows(core.spread @ unit_rows(inputs.smoothed @ self.name_basis))
        named[leaf] += own * unit_rows(inputs.names[leaf] @ self.name_basis)
        share = self.recipe.name_share
        return unit_rows(np.hstack([(1 - share) ** 0.5 * unit_rows(learned), share**0.5 * unit_rows(named)]))

    @torch.no_grad()
    def _by_name_alone(self, names: Matrix, types: Indices) -> Matrix:
        order, none = np.argsort(types, kind="stable"), np.zeros(0, np.int64)
        wiring = self.network.wire((none, none, none), types[order])
        vectors = self.network(_features(names[order], self.network.device), wiring)
        return np.asarray(vectors.cpu())[np.argsort(order)]
