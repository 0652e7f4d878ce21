"""A graph on disk. An embeddings folder holds the same files, so it can stand for its graph."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenorisk.embeddings.folders import published, read_manifest
from phenorisk.embeddings.graph import Graph, keys, numbered
from phenorisk.errors import InputError
from phenorisk.vocabularies.links import LINK_SCHEMA, NODE_SCHEMA
from phenorisk.vocabularies.vectors import CROSSWALK_FILE

NODES_FILE = "nodes.parquet"
EDGES_FILE = "edges.parquet"
_SCHEMAS = {NODES_FILE: NODE_SCHEMA, EDGES_FILE: LINK_SCHEMA, CROSSWALK_FILE: LINK_SCHEMA}


def write_tables(graph: Graph, folder: Path) -> None:
    for name, table in zip(_SCHEMAS, (graph.nodes, graph.links(), graph.crosswalk), strict=True):
        pq.write_table(table, folder / name, compression="zstd")


def write_graph(graph: Graph, out: Path, manifest: Mapping[str, Any]) -> None:
    with published(out, "graph", manifest) as draft:
        write_tables(graph, draft)


def read_graph(folder: Path) -> tuple[Graph, dict[str, Any]]:
    manifest = read_manifest(folder, *_SCHEMAS, remedy="Give a folder made by `phenorisk graph build`.")
    nodes, links, crosswalk = (_read(folder / name, schema) for name, schema in _SCHEMAS.items())
    edges = numbered(nodes, links)
    if edges["relation"].null_count:
        raise InputError(f"{folder / EDGES_FILE} has an unknown relation.")
    graph = Graph(nodes, edges, crosswalk)
    for rows, suffix in ((graph.head, "_1"), (graph.tail, "_2")):
        if unknown := keys(links.filter(rows < 0), suffix).to_pylist():
            raise InputError(f"{folder / EDGES_FILE} has an edge to the unknown node {unknown[0]}.")
    return graph, manifest


def _read(file: Path, schema: pa.Schema) -> pa.Table:
    try:
        return pq.ParquetFile(file).read().select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError):
        raise InputError(
            f"{file} is not a Parquet file with the columns {', '.join(schema.names)}."
        ) from None


def fingerprint(graph: Graph) -> str:
    digest = hashlib.sha256()
    for table in (graph.nodes, graph.edges, graph.crosswalk):
        for column in table.columns:
            digest.update(repr(column.to_pylist()).encode())
    return digest.hexdigest()
