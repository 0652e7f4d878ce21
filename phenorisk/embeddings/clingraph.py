"""ClinGraph and its ClinVec vectors, in the form of the May 2025 release."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.embeddings.graph import Indices, Matrix, distinct, rows_of
from phenorisk.embeddings.sources import Source, header_of, read_columns, with_icd9_procedures
from phenorisk.errors import InputError
from phenorisk.tables.delimited import read_table
from phenorisk.vocabularies.links import ASSOCIATED, LINK_SCHEMA, NODE_SCHEMA, normalised

NODES_NAME = "ClinGraph_nodes.csv"
EDGES_NAME = "ClinGraph_edges.csv"
VECTORS_PATTERN = "ClinVec_*.csv"


@dataclass(frozen=True)
class Key:
    """The node file, by which the other files' numbers and ids are read."""

    file: Path
    written: pa.Table
    nodes: pa.Table

    @classmethod
    def read(cls, file: Path) -> Self:
        written = read_columns(file, ("node_id", "node_index"), {"node_name": ""})
        parts = pc.extract_regex(written["node_id"], r"^(?P<code>.+):(?P<vocabulary>[^:]+)$")
        if parts.null_count:
            odd = written["node_id"].filter(parts.is_null())[0]
            raise InputError(f"{file}: the node_id {odd} is not of the form code:vocabulary.")
        if pc.count_distinct(written["node_index"]).as_py() < written.num_rows:
            raise InputError(f"{file} gives one node_index to two nodes.")
        vocabulary = pc.replace_substring(pc.struct_field(parts, "vocabulary"), "umls_cui", "UMLS")
        nodes = pa.table([vocabulary, pc.struct_field(parts, "code"), written["node_name"]], NODE_SCHEMA)
        return cls(file, written, normalised(with_icd9_procedures(nodes)))

    def rows(self, values: pa.ChunkedArray, column: str, file: Path) -> Indices:
        found = pc.index_in(values, self.written[column].combine_chunks())
        if found.null_count:
            raise InputError(
                f"{file} names the unknown node {values.filter(found.is_null())[0]}: not in {self.file}."
            )
        return np.array(found, np.int64)


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Plain, or else gzipped."""
    if found := sorted(folder.glob(pattern)) or sorted(folder.glob(pattern + ".gz")):
        return found
    raise InputError(
        f"{folder} holds no {pattern}. `phenorisk embeddings fetch` downloads the published files."
    )


def read_clingraph(folder: Path) -> Source:
    """Every edge is read as an association: ClinGraph does not say which end is a parent."""
    key, file = Key.read(files_in(folder, NODES_NAME)[0]), files_in(folder, EDGES_NAME)[0]
    header = header_of(file, "node_id_x", "node_index_x")
    by = "node_id" if "node_id_x" in header.names else "node_index"
    rows = read_table(file, header, (f"{by}_x", f"{by}_y"), {"relationship": "edge"})
    ends = [key.nodes.take(key.rows(rows[f"{by}_{end}"], by, file)) for end in "xy"]
    source = pc.binary_join_element_wise("clingraph", pc.ascii_lower(rows["relationship"]), "_")
    columns = [end[name] for end in ends for name in ("vocabulary", "code")]
    return Source(
        key.nodes, distinct(pa.table([*columns, pa.repeat(ASSOCIATED, len(rows)), source], LINK_SCHEMA))
    )


def read_clinvec(key_file: Path, files: Sequence[Path]) -> tuple[pa.Table, Matrix, int]:
    """Codes, vectors, and how many vectors were left out for repeating a code.

    A vector belongs to the node whose index is in its first column, not to the node on the same line.
    """
    tables = [_vector_table(file) for file in files]
    key = Key.read(key_file)
    for file, (_, matrix) in zip(files, tables, strict=True):
        if matrix.shape[1] != (width := tables[0][1].shape[1]):
            raise InputError(
                f"{file} has vectors of width {matrix.shape[1]}, and {files[0]} of width {width}."
            )
    rows = [key.rows(index, "node_index", file) for file, (index, _) in zip(files, tables, strict=True)]
    nodes = key.nodes.take(np.concatenate(rows))
    first = rows_of(nodes, nodes) == np.arange(len(nodes))
    return nodes.filter(first), np.vstack([matrix for _, matrix in tables])[first], int((~first).sum())


def _vector_table(file: Path) -> tuple[pa.ChunkedArray, Matrix]:
    header = header_of(file, "0")
    if header.names[1:] != tuple(map(str, range(len(header.names) - 1))) or len(header.names) < 2:
        raise InputError(f"{file} needs a column of node indices, then the columns 0, 1, 2 and so on.")
    # The first column has no name by which the reader would know the header from a row.
    header = replace(header, names=("node_index", *header.names[1:]), line=header.line + 1)
    table = read_table(file, header, header.names, {})
    try:
        matrix = np.column_stack([column.cast(pa.float32()) for column in table.columns[1:]])
    except pa.ArrowInvalid:
        raise InputError(f"{file} has a vector with a value that is not a number.") from None
    if not matrix.any():
        raise InputError(f"{file} holds no vectors.")
    if not (finite := np.isfinite(matrix).all(axis=1)).all():
        raise InputError(f"{file} has NaN or an infinite value in data row {finite.argmin() + 1}.")
    return table[0], matrix
