"""A model: what turns a graph and its names into a vector for every node."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from phenorisk.embeddings.core import Core, node_types, reduced, whole
from phenorisk.embeddings.graph import Graph, Matrix, averaging, unit_rows
from phenorisk.embeddings.names import NameEncoder, name_vectors
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.recipe import Recipe
from phenorisk.embeddings.training import Passes

NAME_WIDTH = 64
# How much a leaf's own name moves it from the mean of its neighbours.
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

    def described(self) -> Matrix:
        """Each core node's name, with those of the leaves that belong to it."""
        gathered = unit_rows(averaging(self.core.spread.T) @ self.names)
        return unit_rows(self.names[self.core.rows] + gathered)

    def features(self, device: torch.device) -> Tensor:
        return _features(self.described(), device)


def _features(unit: Matrix, device: torch.device) -> Tensor:
    return torch.as_tensor(unit * np.float32(unit.shape[1] ** 0.5), device=device)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    network: Network
    name_basis: Matrix

    @classmethod
    def of(cls, recipe: Recipe, network: Network, inputs: Inputs) -> Self:
        smoothed = _smoothed(inputs).astype(np.float64)
        axes = np.linalg.eigh(smoothed.T @ smoothed)[1][:, ::-1]
        return cls(recipe, network, np.ascontiguousarray(axes[:, :NAME_WIDTH], np.float32))

    def embed(self, inputs: Inputs) -> Matrix:
        """Unit vectors; zero for a node with no name and no path to the core."""
        core = inputs.core
        learned = Passes(self.network, core, inputs.features(self.network.device), self.recipe).vectors()
        if not self.recipe.inductive:
            return learned
        leaf = np.asarray(inputs.names.any(axis=1))
        leaf[core.rows] = False
        learned = unit_rows(core.spread @ learned)
        learned[leaf] += _OWN_NAME * self._by_name_alone(inputs.names[leaf], node_types(inputs.graph)[leaf])
        named = unit_rows(core.spread @ unit_rows(_smoothed(inputs) @ self.name_basis))
        named[leaf] += _OWN_NAME * unit_rows(inputs.names[leaf] @ self.name_basis)
        share = self.recipe.name_share
        return unit_rows(np.hstack([(1 - share) ** 0.5 * unit_rows(learned), share**0.5 * unit_rows(named)]))

    @torch.no_grad()
    def _by_name_alone(self, names: Matrix, types: np.ndarray) -> Matrix:
        order, none = np.argsort(types, kind="stable"), np.zeros(0, np.int64)
        wiring = self.network.wire((none, none, none), types[order])
        vectors = self.network(_features(names[order], self.network.device), wiring)
        return np.asarray(vectors.cpu())[np.argsort(order)]


def _smoothed(inputs: Inputs) -> Matrix:
    mean = averaging(inputs.core.adjacency)
    own = inputs.described()
    near = unit_rows(mean @ own)
    return unit_rows(own + near + unit_rows(mean @ near))
