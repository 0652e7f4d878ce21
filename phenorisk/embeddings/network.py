"""The network: an input projection, transformer layers, an output projection and two hops of smoothing."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, layer_norm, normalize

from phenorisk.embeddings.attention import weighted_sums
from phenorisk.embeddings.core import NODE_TYPES, ROLES
from phenorisk.embeddings.graph import Indices
from phenorisk.embeddings.hgt import HGTLayer, Wiring
from phenorisk.embeddings.recipe import Recipe

_SMOOTHING_HOPS = 2

LayerFactory = Callable[[int, int, int, int, Sequence[int]], nn.Module]


class Network(nn.Module):
    def __init__(self, recipe: Recipe, inputs: int, layer: LayerFactory = HGTLayer) -> None:
        super().__init__()
        self.dropout = recipe.dropout
        self.node_types = NODE_TYPES if recipe.inductive else 1
        senders = [kind for kind in range(NODE_TYPES) for _ in range(ROLES)] if recipe.inductive else [0]
        self.enter = nn.Linear(inputs, recipe.width)
        self.type_bias = nn.Embedding.from_pretrained(
            torch.zeros(self.node_types, recipe.width), freeze=False
        )
        self.layers = nn.ModuleList(
            layer(recipe.width, recipe.width, recipe.heads, self.node_types, senders)
            for _ in range(recipe.layers)
        )
        self.leave = nn.Linear(recipe.width, recipe.dimension, bias=False)
        self.smoothing = nn.Parameter(torch.ones(_SMOOTHING_HOPS if recipe.inductive else 0))
        nn.init.zeros_(self.enter.bias)

    def forward(self, features: Tensor, wiring: Wiring, hidden: Tensor | None = None) -> Tensor:
        """A unit vector for each node. `hidden` marks arcs to pass no message along."""
        sizes = torch.tensor(wiring.type_sizes, device=features.device)
        x = self.enter(dropout(features, self.dropout, self.training)).float() + self.type_bias(
            torch.repeat_interleave(sizes)
        )
        for layer in self.layers:
            x = layer(dropout(layer_norm(x, x.shape[1:]), self.dropout, self.training), wiring, hidden)
        return self._smoothed(normalize(self.leave(x).float()), wiring, hidden)

    def _smoothed(self, vectors: Tensor, wiring: Wiring, hidden: Tensor | None) -> Tensor:
        """Adds the neighbours' vectors, scaled by degree, which attention's weighted means cannot see."""
        if not len(self.smoothing) or not len(wiring.senders):
            return vectors
        rows = wiring.pattern.by_query
        visible = vectors.new_ones(len(rows.row)) if hidden is None else (~hidden[rows.entry]).float()
        scale = torch.segment_reduce(visible, "sum", offsets=rows.start, unsafe=True).clamp(min=1).rsqrt()
        weights = visible * scale[rows.row] * scale[wiring.senders][rows.column]
        hop = vectors
        for share in self.smoothing:
            hop = weighted_sums(weights, hop.index_select(0, wiring.senders), wiring.pattern)
            vectors = vectors + share * hop
        return normalize(vectors)

    @property
    def device(self) -> torch.device:
        return self.enter.weight.device

    def wire(self, arcs: tuple[Indices, Indices, Indices], node_type: Indices) -> Wiring:
        source, target, edge_type = (torch.as_tensor(column, device=self.device) for column in arcs)
        return Wiring.of(
            source, target, edge_type, np.bincount(node_type, minlength=self.node_types).tolist()
        )
