"""The part of a graph that goes through the transformer, and how the other nodes follow from it.

Nine codes in ten are leaves of a hierarchy or a map. Passing messages through them would take most of the
time and drown the associations, so each is an average of its neighbours nearer the core. What they say about
the core is kept as `akin` edges, between core nodes that the leaves join.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from phenorisk.embeddings.graph import Graph, Indices, Mask, averaging, pair_ids, symmetric
from phenorisk.vocabularies.codes import DOMAIN_OF, Domain
from phenorisk.vocabularies.links import ASSOCIATED, IS_A, RELATIONS

AKIN = len(RELATIONS)
_AKIN_PER_NODE = 8
_ANCHORS_PER_LEAF = 32
_DOMAINS = (Domain.DIAGNOSIS, Domain.DRUG, Domain.LAB, Domain.PROCEDURE, None)
NODE_TYPES = 1 + len(_DOMAINS)
# By relation: the role of an edge read forwards, and backwards.
_ROLES = np.array([[0, 1], [2, 3], [4, 4], [5, 5]])
ROLES = int(_ROLES.max()) + 1


@dataclass(frozen=True)
class Core:
    """Nodes are in order of type. Each pair has one edge, so that masking it hides the pair."""

    rows: Indices
    node_type: Indices
    vocabulary: Indices
    head: Indices
    tail: Indices
    relation: Indices
    spread: Any  # Sparse, graph nodes x core nodes: what each node is an average of.
    distance: Indices  # For each graph node, the hops to the core; 0 where there is no path.
    typed: bool

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def adjacency(self) -> Any:
        return symmetric(self.head, self.tail, len(self))

    @cached_property
    def arcs(self) -> tuple[Indices, Indices, Indices]:
        """Source, target and edge type of every edge read forwards, then of every edge read backwards."""
        source, target = np.concatenate([self.head, self.tail]), np.concatenate([self.tail, self.head])
        edge_type = self.node_type[source] * ROLES + _ROLES[self.relation].T.ravel()
        return source, target, edge_type * self.typed

    def with_edges(self, keep: Mask) -> Self:
        return replace(self, head=self.head[keep], tail=self.tail[keep], relation=self.relation[keep])


def whole(graph: Graph) -> Core:
    """Every node, as one type."""
    rows = np.arange(len(graph))
    return _core(graph, rows, np.zeros_like(rows), typed=False)


def reduced(graph: Graph) -> Core:
    members = np.flatnonzero(_members(graph))
    types = node_types(graph)[members]
    order = np.argsort(types, kind="stable")
    return _core(graph, members[order], types[order], typed=True)


def node_types(graph: Graph) -> Indices:
    """By domain rather than by vocabulary, so that a trained model has weights for any new vocabulary."""
    names, inverse = np.unique(graph.vocabulary, return_inverse=True)
    types = [0 if name == "Phecode" else 1 + _DOMAINS.index(DOMAIN_OF.get(name)) for name in names]
    return np.array(types, np.int64)[inverse]


def _members(graph: Graph) -> Mask:
    """Phecodes, codes with associations, and the classes of those that are not diagnoses."""
    members: Mask = graph.vocabulary == "Phecode"
    associated = graph.has_relation(ASSOCIATED)
    members[graph.head[associated]] = members[graph.tail[associated]] = True
    classed = graph.has_relation(IS_A) & members[graph.head]
    members[graph.tail[classed]] = True
    return members


def _spread(graph: Graph, rows: Indices) -> tuple[Any, Indices]:
    spread = sparse.eye_array(len(graph), format="csc", dtype=np.float32)[:, rows].tocsr()
    ring, distance = spread, np.zeros(len(graph), np.int64)
    while ring.nnz:
        waiting = sparse.diags_array((np.diff(spread.indptr) == 0).astype(np.float32))
        ring = averaging(_strongest(waiting @ graph.adjacency @ ring, _ANCHORS_PER_LEAF))
        distance[np.diff(ring.indptr) > 0] = distance.max() + 1
        spread = spread + ring
    return spread.astype(np.float32), distance


def _strongest(matrix: Any, count: int) -> Any:
    """The largest few values of each row."""
    entries = matrix.tocsr().sorted_indices().tocoo()
    order = np.lexsort((-entries.data, entries.row))
    rank = np.arange(len(order)) - np.searchsorted(entries.row, entries.row)
    keep = order[(rank < count) & (entries.data[order] > 0)]
    return sparse.csr_array((entries.data[keep], (entries.row[keep], entries.col[keep])), shape=matrix.shape)


def _akin(graph: Graph, rows: Indices, spread: Any) -> tuple[Indices, Indices]:
    outside = np.ones(len(graph), bool)
    outside[rows] = False
    leaves = graph.with_edges(outside[graph.head] | outside[graph.tail]).adjacency
    scale = sparse.diags_array(np.maximum(leaves.sum(axis=1), 1) ** -0.5)
    joined = spread.T @ (scale @ leaves @ scale @ spread)
    scale = sparse.diags_array(np.maximum(joined.sum(axis=1), 1e-9) ** -0.5)
    joined = joined - sparse.diags_array(joined.diagonal())
    head, tail = _strongest(scale @ joined @ scale, _AKIN_PER_NODE).nonzero()
    return head.astype(np.int64), tail.astype(np.int64)


def _core(graph: Graph, rows: Indices, types: Indices, *, typed: bool) -> Core:
    spread, distance = _spread(graph, rows)
    position = np.full(len(graph), -1)
    position[rows] = np.arange(len(rows))
    inside = (position[graph.head] >= 0) & (position[graph.tail] >= 0)
    akin_head, akin_tail = _akin(graph, rows, spread)
    head = np.concatenate([position[graph.head[inside]], akin_head])
    tail = np.concatenate([position[graph.tail[inside]], akin_tail])
    relation = np.concatenate([graph.relation[inside], np.full(len(akin_head), AKIN)])
    order = np.argsort(relation, kind="stable")
    one = order[np.unique(pair_ids(head, tail, len(rows))[order], return_index=True)[1]]
    vocabulary = np.unique(graph.vocabulary[rows], return_inverse=True)[1]
    return Core(rows, types, vocabulary, head[one], tail[one], relation[one], spread, distance, typed)
