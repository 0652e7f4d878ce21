"""A graph as torch-geometric's HeteroData."""

import io

import numpy as np
import torch
from torch_geometric.data import HeteroData

from phenorisk.embeddings.graph import Graph
from phenorisk.vocabularies.links import RELATIONS


def hetero_data(graph: Graph) -> HeteroData:
    """A node type per vocabulary, and each edge once: `ToUndirected` adds the way back."""
    data = HeteroData()
    names, vocabulary = np.unique(graph.vocabulary, return_inverse=True)
    position = np.zeros(len(graph), np.int64)
    for number, name in enumerate(names.tolist()):
        rows = np.flatnonzero(vocabulary == number)
        position[rows] = np.arange(len(rows))
        data[name].update(
            graph.nodes.take(rows).select(["code", "name"]).to_pydict() | {"num_nodes": len(rows)}
        )
    kinds = np.column_stack([vocabulary[graph.head], graph.relation, vocabulary[graph.tail]])
    for kind in np.unique(kinds, axis=0):
        ours = (kinds == kind).all(axis=1)
        ends = np.unique([position[graph.head[ours]], position[graph.tail[ours]]], axis=1)
        edge_type = (str(names[kind[0]]), RELATIONS[kind[1]], str(names[kind[2]]))
        data[edge_type].edge_index = torch.as_tensor(ends).contiguous()
    return data


def serialised(data: HeteroData) -> bytes:
    """Plain containers and tensors alone, so that `torch.load` reads it with `weights_only=True`."""
    stream = io.BytesIO()
    torch.save(data.to_dict(), stream)
    return stream.getvalue()
