"""Reshaping a graph: ingredients for products, edges for drug classes, merged synonyms and thinner hubs."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from phenorisk.embeddings.graph import EDGE_SCHEMA, Graph, Indices, distinct, renumbered, rows_of, symmetric
from phenorisk.embeddings.phemap import PHEMAP_SOURCE
from phenorisk.embeddings.sources import all_links
from phenorisk.vocabularies.links import ASSOCIATED, IS_A, MAPS_TO, RELATIONS, link_table

HUB_DEGREE = 1_000
ALIAS_SOURCE = "merged"
DRUG_CLASS_SOURCE = "phemap_atc"
_INGREDIENT_VOCABULARIES = ("RxNorm", "RxNorm Extension")


def tidied(graph: Graph) -> Graph:
    """No loops or repeats. An association has no direction, so it is stored one way round."""
    flip = graph.has_relation(ASSOCIATED) & (graph.head > graph.tail)
    head, tail = np.where(flip, graph.tail, graph.head), np.where(flip, graph.head, graph.tail)
    edges = pa.table([head, tail, graph.relation, graph.edges["source"]], EDGE_SCHEMA)
    return replace(graph, edges=distinct(edges.filter(head != tail)))


def without_drug_products(graph: Graph) -> Graph:
    """A product with one ingredient hands it its edges. A combination's say nothing sure of either."""
    to_drug = np.isin(graph.vocabulary, _INGREDIENT_VOCABULARIES)
    from_drug = to_drug | (graph.vocabulary == "NDC")
    contains = graph.has_relation(MAPS_TO) & from_drug[graph.head] & to_drug[graph.tail]
    ends = (graph.head[contains], graph.tail[contains])
    step = sparse.csr_array((np.ones(contains.sum(), bool), ends), shape=(len(graph), len(graph)))
    reach = step
    while (further := reach + reach @ step).nnz > reach.nnz:
        reach = further
    product, reached = reach.nonzero()
    is_ingredient = np.diff(step.indptr)[reached] == 0
    product, ingredient = product[is_ingredient], reached[is_ingredient]
    count = np.bincount(product, minlength=len(graph))
    heir = np.arange(len(graph))
    heir[product] = np.where(count[product] == 1, ingredient, product)
    moved = replace(graph, edges=renumbered(graph.edges, heir))
    return tidied(moved.with_nodes(count == 0))


def link_drug_classes(graph: Graph) -> Graph:
    """As in the paper, an ATC level 4 class is associated with the phecodes that PheMap gives its drugs."""
    length = np.asarray(pc.utf8_length(graph.nodes["code"]))
    classes = sparse.diags_array(((graph.vocabulary == "ATC") & (length == 5)).astype(np.float32))
    upward = graph.has_relation(IS_A)
    ends = (graph.tail[upward], graph.head[upward])
    members = sparse.csr_array((np.ones(upward.sum()), ends), shape=(len(graph), len(graph)))
    # A drug may reach its class by way of level 5.
    drugs = classes @ members + classes @ members @ members
    head, tail = (drugs @ graph.with_edges(graph.has_source(PHEMAP_SOURCE)).adjacency).nonzero()
    constants = (pa.repeat(value, len(head)) for value in (RELATIONS.index(ASSOCIATED), DRUG_CLASS_SOURCE))
    edges = pa.concat_tables([graph.edges, pa.table([head, tail, *constants], EDGE_SCHEMA)])
    return replace(graph, edges=edges)


def merge_synonyms(graph: Graph, named: pa.Table) -> Graph:
    """SNOMED codes, LOINC parts and CPT codes that share a name become one node; the rest are its aliases."""
    first, second = _same_named(graph, named)
    _, group = connected_components(symmetric(first, second, len(graph)), directed=False)
    kept = np.unique(group, return_index=True)[1][group]
    is_kept = kept == np.arange(len(graph))
    pairs = ((graph.codes[row], graph.codes[kept[row]]) for row in np.flatnonzero(~is_kept))
    aliases = all_links([graph.crosswalk, link_table(pairs, MAPS_TO, ALIAS_SOURCE)])
    return tidied(Graph(graph.nodes, renumbered(graph.edges, kept), aliases).with_nodes(is_kept))


def _same_named(graph: Graph, named: pa.Table) -> tuple[Indices, Indices]:
    """Codes that are mapped differently stay apart: an alias must never give a person a disease."""
    vocabulary = pc.field("vocabulary")
    is_part = (vocabulary == "LOINC") & pc.starts_with(pc.field("code"), "LP")
    named = named.filter((vocabulary.isin(["SNOMED", "CPT4"]) | is_part) & (pc.field("name") != ""))
    rows = rows_of(graph.nodes, named)
    mapped: defaultdict[int, set[int]] = defaultdict(set)
    maps = graph.has_relation(MAPS_TO)
    for end, other in ((graph.head, graph.tail), (graph.tail, graph.head)):
        ours = maps & np.isin(end, rows)
        for row, to in zip(end[ours].tolist(), other[ours].tolist(), strict=True):
            mapped[row].add(to)
    seen: dict[tuple[str, str, frozenset[int]], int] = {}
    first = [
        seen.setdefault(
            (graph.vocabulary[row], " ".join(name.casefold().split()), frozenset(mapped[row])), row
        )
        for row, name in zip(rows.tolist(), named["name"].to_pylist(), strict=True)
    ]
    return np.array(first, np.int64), rows


def prune_hubs(graph: Graph) -> Graph:
    """A node with over HUB_DEGREE neighbours loses its edges to ICD-9 codes with two decimals."""
    two_decimals = np.array(pc.match_substring_regex(graph.nodes["code"], r"^\w+\.\d\d$"), dtype=bool)
    detailed = two_decimals & (graph.vocabulary == "ICD9CM")
    hub = graph.degree > HUB_DEGREE
    return graph.with_edges(
        ~(hub[graph.head] & detailed[graph.tail] | hub[graph.tail] & detailed[graph.head])
    )
