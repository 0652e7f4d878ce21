"""The site's vocabulary tables, cut down to the concepts in use and what they lead to.

They can hold tens of millions of rows. Each is scanned once, into a local DuckDB that does the joins.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files

import duckdb
import pyarrow as pa

from phenorisk.omop_adapter.duckdb_connection import embedded_duckdb
from phenorisk.omop_adapter.reader import Cdm, Kind, schema_of
from phenorisk.omop_adapter.source import Only
from phenorisk.vocabularies.codes import Code, normalise
from phenorisk.vocabularies.links import LINK_SCHEMA, NODE_SCHEMA, SiteVocabulary, code_columns, normalised

logger = logging.getLogger(__name__)

_CONCEPT: dict[str, Kind] = {
    "concept_id": "id",
    "vocabulary_id": "text",
    "concept_code": "text",
    "concept_name": "text",
    "domain_id": "text",
    "concept_class_id": "text",
    "standard_concept": "text",
}
_RELATIONSHIP: dict[str, Kind] = {
    "concept_id_1": "id",
    "concept_id_2": "id",
    "relationship_id": "text",
    "invalid_reason": "text",
}
_ANCESTOR: dict[str, Kind] = {
    "ancestor_concept_id": "id",
    "descendant_concept_id": "id",
    "min_levels_of_separation": "id",
}
# Relationships are stored both ways, and one way is enough. ATC classes come from the primary lateral
# relationship: CONCEPT_ANCESTOR also files an ingredient under its combination products' classes.
_KINDS = {
    "Maps to": "maps_to",
    "Is a": "is_a",
    "Has component": "component",
    "RxNorm - ATC pr lat": "is_a",
    "ATC - RxNorm pr lat": "subsumes",
    **dict.fromkeys(
        (
            "RxNorm has ing",
            "RxNorm is a",
            "Consists of",
            "Tradename of",
            "Quantified form of",
            "Marketed form of",
            "Box of",
            "Contains",
            "Form of",
        ),
        "toward_ingredient",
    ),
}


@dataclass(frozen=True)
class Concept:
    code: Code
    name: str
    domain: str
    is_standard: bool


@contextmanager
def open_vocabulary(cdm: Cdm, only_ids: Collection[int] | None = None) -> Iterator["Vocabulary"]:
    with embedded_duckdb(cdm.scratch) as local:
        yield Vocabulary(cdm, local, only_ids)


class Vocabulary:
    def __init__(self, cdm: Cdm, local: duckdb.DuckDBPyConnection, only_ids: Collection[int] | None) -> None:
        self._cdm, self._local = cdm, local
        only = None if only_ids is None else Only("concept_id", only_ids)
        self._load("concept", _CONCEPT, ["concept_id", "vocabulary_id", "concept_code"], only)
        local.execute(
            "DELETE FROM concept WHERE concept_id = 0 OR vocabulary_id IS NULL OR concept_code IS NULL"
        )

    def _load(self, table: str, columns: Mapping[str, Kind], required: list[str], only: Only | None) -> None:
        self._local.from_arrow(schema_of(columns).empty_table()).create(table)
        for batch in self._cdm.read(table, columns, [[name] for name in required], only):
            self._local.from_arrow(pa.table(batch)).insert_into(table)

    def concepts(self, ids: Collection[int]) -> dict[int, Concept]:
        self._local.register("wanted", pa.table({"concept_id": pa.array(list(ids), pa.int64())}))
        rows = self._local.execute(
            "SELECT * FROM concept SEMI JOIN wanted USING (concept_id) ORDER BY ALL"
        ).fetchall()
        return {
            id_: Concept(normalise(vocabulary, code), name or "", domain or "", standard == "S")
            for id_, vocabulary, code, name, domain, _, standard in rows
        }

    def reached_from(self, ids: Collection[int], codes: Collection[Code]) -> SiteVocabulary:
        """`codes` are those known from a source value alone."""
        self._local.register("wanted", pa.table({"concept_id": pa.array(list(ids), pa.int64())}))
        self._local.register("bare", pa.table(code_columns(codes)))
        self._warn_of_missing_cpt4(codes)
        return self._reached(
            "SELECT concept_id FROM wanted UNION SELECT concept_id FROM concept "
            "SEMI JOIN bare ON vocabulary = vocabulary_id AND code = concept_code"
        )

    def core(self) -> SiteVocabulary:
        """For an Athena download, where nothing is in use: diagnoses, ingredients and their classes."""
        return self._reached(
            "SELECT concept_id FROM concept WHERE vocabulary_id IN ('ICD9CM', 'ICD10CM', 'ICD10', 'ATC') "
            "OR (vocabulary_id = 'RxNorm' AND concept_class_id = 'Ingredient')"
        )

    def _warn_of_missing_cpt4(self, codes: Collection[Code]) -> None:
        held = {
            row[0] for row in self._local.execute("SELECT DISTINCT vocabulary_id FROM concept").fetchall()
        }
        if "SNOMED" in held and "CPT4" not in held and any(code.vocabulary == "CPT4" for code in codes):
            logger.warning("CONCEPT has no CPT4 rows. Athena's own cpt4 tool adds them; going on without.")

    def _reached(self, in_use: str) -> SiteVocabulary:
        local = self._local
        self._load(
            "concept_relationship",
            _RELATIONSHIP,
            list(_RELATIONSHIP)[:3],
            Only("relationship_id", list(_KINDS)),
        )
        local.register("kinds", pa.table({"relationship_id": list(_KINDS), "kind": list(_KINDS.values())}))
        local.execute(f"CREATE TABLE in_use AS {in_use}")
        local.execute(_script("standard_concepts.sql"))
        below = [row[0] for row in local.execute("FROM in_use_or_standard").fetchall()]
        self._load("concept_ancestor", _ANCESTOR, list(_ANCESTOR)[:2], Only("descendant_concept_id", below))
        local.execute(_script("reached_concepts.sql"))
        nodes = local.sql("FROM reached_node").to_arrow_table().cast(NODE_SCHEMA)
        links, unused = (
            local.sql(f"SELECT * EXCLUDE reached FROM coded_link WHERE reached = {reached} ORDER BY ALL")
            .to_arrow_table()
            .cast(LINK_SCHEMA)
            for reached in (True, False)
        )
        return SiteVocabulary(
            normalised(nodes), normalised(links, "_1", "_2"), normalised(unused, "_1", "_2")
        )


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
