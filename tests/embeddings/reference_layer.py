"""torch-geometric's HGTConv behind our layer's signature, for tests and benchmarks."""

from itertools import product

import torch
from torch_geometric.nn import HGTConv


class ReferenceLayer(torch.nn.Module):
    def __init__(self, inputs, width, heads, node_types, sender_types):
        super().__init__()
        self.types = [f"n{number}" for number in range(node_types)]
        # HGTConv has an edge type for each type of target; ours shares one set of weights among them.
        self.kinds = list(product(range(len(sender_types)), range(node_types)))
        self.sender_types = sender_types
        self.names = [(f"n{sender_types[kind]}", f"r{kind}", f"n{target}") for kind, target in self.kinds]
        self.conv = HGTConv(inputs, width, (self.types, self.names), heads)

    def edge_indices(self, wiring):
        rows, sizes = wiring.pattern.by_query, torch.tensor(wiring.type_sizes)
        slot_type = torch.repeat_interleave(torch.tensor(wiring.senders_per_edge_type)).to(rows.row.device)
        source, target, edge_type = wiring.senders[rows.column], rows.row.long(), slot_type[rows.column]
        starts, indices = (sizes.cumsum(0) - sizes).tolist(), {}
        for name, (kind, to) in zip(self.names, self.kinds, strict=True):
            ours = (edge_type == kind) & (target >= starts[to]) & (target < starts[to] + int(sizes[to]))
            indices[name] = torch.stack(
                [source[ours] - starts[self.sender_types[kind]], target[ours] - starts[to]]
            )
        return indices

    def arguments(self, x, wiring):
        return dict(zip(self.types, x.split(wiring.type_sizes), strict=True)), self.edge_indices(wiring)

    def forward(self, x, wiring, hidden=None):
        assert hidden is None
        return torch.cat(list(self.conv(*self.arguments(x, wiring)).values()))

    def with_weights_of(self, layer, x, wiring):
        """Runs on our layer's own parameters, so that gradients flow back to them."""
        weights, kinds = {}, [kind for kind, _ in self.kinds]
        for number, name in enumerate(self.types):
            for part in ("weight", "bias"):
                projections = (layer.key[number], layer.query[number], layer.value[number])
                weights[f"kqv_lin.lins.{name}.{part}"] = torch.cat(
                    [getattr(each, part) for each in projections]
                )
                weights[f"out_lin.lins.{name}.{part}"] = getattr(layer.out[number], part)
            weights[f"skip.{name}"] = layer.skip[number, None]
        for name, kind in zip(self.names, kinds, strict=True):
            weights["p_rel." + "__".join(name)] = layer.prior[kind, None]
        weights["k_rel.weight"] = layer.key_relation[kinds].transpose(0, 1).flatten(0, 1)
        weights["v_rel.weight"] = layer.value_relation[kinds].transpose(0, 1).flatten(0, 1)
        out = torch.func.functional_call(self.conv, weights, self.arguments(x, wiring), strict=True)
        return torch.cat([out[name] for name in self.types])
