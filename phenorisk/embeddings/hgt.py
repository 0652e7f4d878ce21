"""The heterogeneous graph transformer layer (Hu et al. 2020), equal to torch-geometric's HGTConv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from phenorisk.embeddings.attention import Pattern, attend


@dataclass(frozen=True)
class Wiring:
    """A graph made ready for the layer. Nodes are numbered type by type.

    A key and a value are computed once for each edge type that a node sends along, not once per edge.
    """

    type_sizes: list[int]
    senders: Tensor
    senders_per_edge_type: list[int]
    pattern: Pattern

    @classmethod
    def of(cls, source: Tensor, target: Tensor, edge_type: Tensor, type_sizes: Sequence[int]) -> Self:
        size = sum(type_sizes)
        slots, slot = torch.unique(edge_type * size + source, return_inverse=True)
        pattern = Pattern.of(target, slot, size, len(slots))
        return cls(list(type_sizes), slots % size, torch.bincount(slots // size).tolist(), pattern)


class HGTLayer(nn.Module):
    def __init__(
        self, inputs: int, width: int, heads: int, node_types: int, sender_types: Sequence[int]
    ) -> None:
        """`sender_types` holds the type of the source node of each edge type."""
        super().__init__()
        self.heads, self.width, self.sender_types = heads, width, list(sender_types)
        self.query, self.key, self.value, self.out = (
            nn.ModuleList(nn.Linear(size, width) for _ in range(node_types))
            for size in (inputs, inputs, inputs, width)
        )
        identity = torch.eye(width // heads).repeat(len(sender_types), heads, 1, 1)
        self.key_relation = nn.Parameter(identity.clone())
        self.value_relation = nn.Parameter(identity.clone())
        self.prior = nn.Parameter(torch.ones(len(sender_types), heads))
        self.skip = nn.Parameter(torch.ones(node_types))

    def forward(self, x: Tensor, wiring: Wiring, hidden: Tensor | None = None) -> Tensor:
        own = x.split(wiring.type_sizes)
        query = _joined([project(rows) for project, rows in zip(self.query, own, strict=True)])
        key = value = query[:0]
        if len(wiring.senders):
            sent = x.index_select(0, wiring.senders).split(wiring.senders_per_edge_type)
            scale = self.prior[:, :, None, None] * (self.width // self.heads) ** -0.5
            key = self._related(sent, self.key, self.key_relation * scale)
            value = self._related(sent, self.value, self.value_relation)
        by_head = (tensor.unflatten(1, (self.heads, -1)) for tensor in (query, key, value))
        messages = gelu(attend(*by_head, pattern=wiring.pattern, hidden=hidden).flatten(1))  # type: ignore[misc]
        updates = [
            project(rows) for project, rows in zip(self.out, messages.split(wiring.type_sizes), strict=True)
        ]
        if x.shape[1] != self.width:
            return _joined(updates)
        gates = self.skip.sigmoid().to(x.dtype)
        return _joined(
            [old.lerp(new.to(x.dtype), gate) for old, new, gate in zip(own, updates, gates, strict=True)]
        )

    def _related(self, sent: Sequence[Tensor], projections: nn.ModuleList, relations: Tensor) -> Tensor:
        """Each relation's matrices are folded into the projection, which leaves one product per edge type."""
        parts = []
        for rows, node_type, relation in zip(sent, self.sender_types, relations.mT, strict=False):
            if len(rows):
                weight, bias = (
                    (relation @ parameter.view(*relation.shape[:2], -1)).flatten(0, 1)
                    for parameter in projections[node_type].parameters()
                )
                parts.append(linear(rows, weight, bias[:, 0]))
        return _joined(parts)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
