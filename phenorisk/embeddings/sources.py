"""What a graph is assembled from: tables of nodes and links, and the plain files that hold them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.embeddings.graph import distinct, keys
from phenorisk.errors import InputError
from phenorisk.tables.delimited import Header, find_header, read_table
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import LINK_SCHEMA, NODE_SCHEMA, code_columns, read_links, read_nodes


@dataclass(frozen=True)
class Source:
    """A code may have several rows: its first name is kept, and the others are synonyms."""

    nodes: pa.Table
    links: pa.Table


def node_table(named: Iterable[tuple[Code, str]]) -> pa.Table:
    rows = list(named)
    names = pa.array([name for _, name in rows], pa.string())
    return pa.table(code_columns(code for code, _ in rows) | {"name": names}, NODE_SCHEMA)


def all_nodes(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([NODE_SCHEMA.empty_table(), *(table.cast(NODE_SCHEMA) for table in tables)])


def all_links(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([LINK_SCHEMA.empty_table(), *(table.cast(LINK_SCHEMA) for table in tables)])


def ends_of(links: pa.Table) -> pa.Table:
    """The codes that the links name, as nodes with no name."""
    blank = pa.repeat("", links.num_rows)
    sides = (
        pa.table([links[f"vocabulary{end}"], links[f"code{end}"], blank], NODE_SCHEMA) for end in ("_1", "_2")
    )
    return distinct(all_nodes(sides))


def read_files(nodes: Sequence[Path], edges: Sequence[Path], known: pa.Table) -> Source:
    """With a node file every code must be declared. Without one, only a new phecode is taken for a slip."""
    declared = all_nodes(map(read_nodes, nodes))
    allowed = keys(all_nodes([known, declared]))
    tables = [read_links(file) for file in edges]
    for file, links in zip(edges, tables, strict=True):
        ends = ends_of(links)
        if not nodes:
            ends = ends.filter(pc.is_in(ends["vocabulary"], pa.array(["Phecode", "PhecodeX"])))
        if unknown := keys(ends).filter(pc.invert(pc.is_in(keys(ends), allowed))).to_pylist():
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise InputError(
                f"{file} has an edge to the unknown node {unknown[0]}{others}. "
                "Correct the code, or list it in a --nodes file."
            )
    return Source(declared, all_links(tables))


def read_columns(file: Path, required: Sequence[str], defaults: Mapping[str, str] | None = None) -> pa.Table:
    """The header is found by the first of the required columns."""
    return read_table(file, header_of(file, required[0]), required, defaults or {})


def header_of(file: Path, *any_of: str) -> Header:
    if file.suffix.lower() in (".pkl", ".pickle", ".pt", ".bin"):
        raise InputError(f"{file} is a pickle or DGL file, which could run code. Give the CSV release.")
    if header := find_header(file, any_of):
        return header
    raise InputError(f"{file} is empty.")


def with_icd9_procedures(nodes: pa.Table) -> pa.Table:
    """UMLS files procedures (00.66) under ICD9CM; they have two digits before the dot."""
    short = pc.match_substring_regex(nodes["code"], r"^\d\d(\.\d+)?$")
    procedure = pc.and_(short, pc.equal(pc.ascii_upper(nodes["vocabulary"]), "ICD9CM"))
    return nodes.set_column(0, "vocabulary", pc.if_else(procedure, "ICD9Proc", nodes["vocabulary"]))
