"""The knowledge graph in memory: codes as numbered nodes, and the edges between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import LINK_SCHEMA, RELATIONS, codes_in

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Matrix = NDArray[np.float32]

# `head` and `tail` are rows of the node table, and `relation` is a position in RELATIONS.
EDGE_SCHEMA = pa.schema(
    {"head": pa.int64(), "tail": pa.int64(), "relation": pa.int64(), "source": pa.string()}
)


@dataclass(frozen=True)
class Graph:
    nodes: pa.Table
    edges: pa.Table
    crosswalk: pa.Table

    def __len__(self) -> int:
        return int(self.nodes.num_rows)

    @cached_property
    def codes(self) -> list[Code]:
        return list(codes_in(self.nodes))

    @cached_property
    def row(self) -> dict[Code, int]:
        return {code: row for row, code in enumerate(self.codes)}

    @cached_property
    def vocabulary(self) -> NDArray[np.str_]:
        return np.array(self.nodes["vocabulary"].to_pylist(), dtype=str)

    @cached_property
    def head(self) -> Indices:
        return np.array(self.edges["head"], dtype=np.int64)

    @cached_property
    def tail(self) -> Indices:
        return np.array(self.edges["tail"], dtype=np.int64)

    @cached_property
    def relation(self) -> Indices:
        return np.array(self.edges["relation"], dtype=np.int64)

    @cached_property
    def pair(self) -> Indices:
        return pair_ids(self.head, self.tail, len(self))

    @cached_property
    def adjacency(self) -> Any:
        return symmetric(self.head, self.tail, len(self))

    @cached_property
    def degree(self) -> Indices:
        return np.asarray(np.diff(self.adjacency.indptr), np.int64)

    def has_relation(self, relation: str) -> Mask:
        return np.asarray(self.relation == RELATIONS.index(relation))

    def has_source(self, *sources: str) -> Mask:
        return np.array(pc.is_in(self.edges["source"], pa.array(sources, pa.string())), dtype=bool)

    def with_edges(self, keep: Mask) -> Self:
        return replace(self, edges=self.edges.filter(keep))

    def with_nodes(self, keep: Mask) -> Self:
        inside = keep[self.head] & keep[self.tail]
        edges = renumbered(self.edges.filter(inside), np.cumsum(keep) - 1)
        return replace(self, nodes=self.nodes.filter(keep), edges=edges)

    def links(self) -> pa.Table:
        """The edges with their codes written out."""
        ends = [
            self.nodes[column].take(rows)
            for rows in (self.head, self.tail)
            for column in ("vocabulary", "code")
        ]
        return pa.table([*ends, pa.array(RELATIONS).take(self.relation), self.edges["source"]], LINK_SCHEMA)


def keys(table: pa.Table, suffix: str = "") -> pa.Array:
    """Each row's code as one string, for joins."""
    joined = pc.binary_join_element_wise(table[f"vocabulary{suffix}"], table[f"code{suffix}"], ":")
    return joined.combine_chunks()


def rows_of(nodes: pa.Table, table: pa.Table, suffix: str = "") -> Indices:
    """Where each of the table's codes first stands among the nodes, or -1."""
    return np.array(pc.index_in(keys(table, suffix), keys(nodes)).fill_null(-1), dtype=np.int64)


def numbered(nodes: pa.Table, links: pa.Table) -> pa.Table:
    relation = pc.index_in(links["relation"], pa.array(RELATIONS))
    return pa.table(
        [rows_of(nodes, links, "_1"), rows_of(nodes, links, "_2"), relation, links["source"]], EDGE_SCHEMA
    )


def renumbered(edges: pa.Table, new_row: Indices) -> pa.Table:
    ends = [new_row[np.asarray(edges[end], dtype=np.int64)] for end in ("head", "tail")]
    return pa.table([*ends, edges["relation"], edges["source"]], EDGE_SCHEMA)


def distinct(table: pa.Table) -> pa.Table:
    """Sorted, so that the order of the input has no effect on anything built from it."""
    rows = table.group_by(table.column_names, use_threads=False).aggregate([])
    return rows.sort_by([(name, "ascending") for name in table.column_names])


def pair_ids(head: Indices, tail: Indices, size: int) -> Indices:
    """One number for each pair of nodes, whichever way round."""
    return np.asarray(np.minimum(head, tail) * size + np.maximum(head, tail))


def symmetric(head: Indices, tail: Indices, size: int) -> Any:
    """A sparse matrix with a one for each pair of neighbours."""
    ends = (np.concatenate([head, tail]), np.concatenate([tail, head]))
    matrix = sparse.csr_array((np.ones(2 * len(head), np.float32), ends), shape=(size, size))
    matrix.data[:] = 1
    return matrix


def averaging(matrix: Any) -> Any:
    """The sparse matrix with rows that sum to one. An empty row stays empty."""
    return (sparse.diags_array(1 / np.maximum(matrix.sum(axis=1), 1e-12)) @ matrix).tocsr()


def unit_rows(matrix: NDArray[Any]) -> Matrix:
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
    return np.asarray(matrix / np.maximum(lengths, 1e-9), dtype=np.float32)
