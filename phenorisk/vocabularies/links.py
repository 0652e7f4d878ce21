"""Node, edge and crosswalk files, and the Arrow tables that hold them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.tables.delimited import Header, column_name, find_header, read_table
from phenorisk.vocabularies.codes import Code, normalise

IS_A = "is_a"
MAPS_TO = "maps_to"
ASSOCIATED = "associated"
RELATIONS = (IS_A, MAPS_TO, ASSOCIATED)

_ENDS = ("vocabulary_1", "code_1", "vocabulary_2", "code_2")
NODE_SCHEMA = pa.schema(dict.fromkeys(("vocabulary", "code", "name"), pa.string()))
# `is_a` and `maps_to` read from 1 to 2; `associated` has no direction.
LINK_SCHEMA = pa.schema(dict.fromkeys((*_ENDS, "relation", "source"), pa.string()))

# The PheWAS catalog's own maps name the vocabulary in the header.
_PHECODE_MAP_COLUMNS = {"icd10": "ICD10", "icd10cm": "ICD10CM", "icd9": "ICD9CM"}


@dataclass(frozen=True)
class SiteVocabulary:
    """The part of a site's vocabulary tables that its recorded codes reach."""

    nodes: pa.Table = field(default_factory=NODE_SCHEMA.empty_table)
    links: pa.Table = field(default_factory=LINK_SCHEMA.empty_table)
    # ICD to SNOMED for concepts that nobody has: it shows whether a rare phenotype could be seen at all.
    unused_maps: pa.Table = field(default_factory=LINK_SCHEMA.empty_table)


def codes_in(table: pa.Table, suffix: str = "") -> Iterator[Code]:
    return map(Code, table[f"vocabulary{suffix}"].to_pylist(), table[f"code{suffix}"].to_pylist())


def code_columns(codes: Iterable[Code], suffix: str = "") -> dict[str, pa.Array]:
    listed = list(codes)
    return {
        f"vocabulary{suffix}": pa.array([code.vocabulary for code in listed], pa.string()),
        f"code{suffix}": pa.array([code.code for code in listed], pa.string()),
    }


def link_table(pairs: Iterable[tuple[Code, Code]], relation: str, source: str) -> pa.Table:
    listed = list(pairs)
    return pa.table(
        code_columns((pair[0] for pair in listed), "_1")
        | code_columns((pair[1] for pair in listed), "_2")
        | {"relation": pa.repeat(relation, len(listed)), "source": pa.repeat(source, len(listed))},
        LINK_SCHEMA,
    )


def normalised(table: pa.Table, *suffixes: str) -> pa.Table:
    """The table with each pair of columns vocabulary<suffix> and code<suffix> in our spelling."""
    spell = cache(normalise)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for suffix in suffixes or ("",):
        written = (table[f"{name}{suffix}"].to_pylist() for name in ("vocabulary", "code"))
        columns |= code_columns(map(spell, *written), suffix)
    return pa.table(columns)


def read_nodes(path: Path) -> pa.Table:
    return normalised(read_table(path, _header(path, "vocabulary"), ("vocabulary", "code"), {"name": ""}))


def read_links(path: Path, default_relation: str | None = None) -> pa.Table:
    """An edge or crosswalk file, or an ICD map from the PheWAS catalog."""
    header = _header(path, "vocabulary_1", "code_1", "phecode")
    icd = next((name for name in _PHECODE_MAP_COLUMNS if name in header.names), None)
    if icd and "phecode" in header.names:
        rows = read_table(path, header, (icd,), {"phecode": ""}).to_pydict()
        pairs = (
            (normalise(_PHECODE_MAP_COLUMNS[icd], code), normalise("Phecode", phecode))
            for code, phecode in zip(rows[icd], rows["phecode"], strict=True)
            if phecode
        )
        return link_table(pairs, MAPS_TO, path.name)
    if default_relation:
        table = read_table(path, header, _ENDS, {"relation": default_relation, "source": path.name})
    else:
        table = read_table(path, header, (*_ENDS, "relation"), {"source": path.name})
    written = table["relation"].combine_chunks().dictionary_encode()
    relations = [column_name(name) for name in written.dictionary.to_pylist()]
    if unknown := sorted(set(relations).difference(RELATIONS)):
        raise InputError(f"{path}: the relation {unknown[0]!r} is not one of {', '.join(RELATIONS)}.")
    table = table.set_column(4, "relation", pc.take(pa.array(relations, pa.string()), written.indices))
    return normalised(table, "_1", "_2")


def _header(path: Path, *any_of: str) -> Header:
    if header := find_header(path, any_of):
        return header
    raise InputError(f"{path} is empty.")
