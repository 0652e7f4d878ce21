"""From sources to one graph, and the crosswalk that leads other codes into it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse.csgraph import connected_components

from phenorisk.embeddings.builtin import builtin_source, icd_links
from phenorisk.embeddings.graph import Graph, Mask, distinct, keys, numbered, rows_of
from phenorisk.embeddings.simplify import (
    link_drug_classes,
    merge_synonyms,
    prune_hubs,
    tidied,
    without_drug_products,
)
from phenorisk.embeddings.sources import Source, all_links, all_nodes, ends_of
from phenorisk.vocabularies.codes import ICD_DIAGNOSES
from phenorisk.vocabularies.links import ASSOCIATED, SiteVocabulary, codes_in


def site_source(site: SiteVocabulary) -> Source:
    """Only what the site adds, so that sites with nothing to add share one graph.

    An ICD code with no link of the site's adds nothing: it already resolves through its parents.
    """
    linked = rows_of(ends_of(site.links), site.nodes) >= 0
    is_icd = np.isin(site.nodes["vocabulary"].to_pylist(), ICD_DIAGNOSES)
    new = rows_of(builtin_source().nodes, site.nodes) < 0
    return Source(site.nodes.filter(new & (linked | ~is_icd)), site.links)


def assemble(sources: Sequence[Source], crosswalk: pa.Table, *, connected: bool = False) -> Graph:
    """The built-in maps and the sources. `connected` keeps only the codes with a path to a phecode."""
    graph, named, given = _joined(builtin_source(), sources)
    graph = prune_hubs(merge_synonyms(link_drug_classes(graph), named))
    return _with_crosswalk(
        graph.with_nodes(_reaches_a_phecode(graph)) if connected else graph, given, crosswalk
    )


def extended(graph: Graph, source: Source, crosswalk: pa.Table) -> Graph:
    """Nothing is merged or pruned, so the graph keeps its nodes."""
    joined, _, given = _joined(Source(graph.nodes, graph.links()), [source])
    return _with_crosswalk(joined, given, all_links([graph.crosswalk, crosswalk]))


def _joined(base: Source, sources: Sequence[Source]) -> tuple[Graph, pa.Table, pa.Table]:
    """The graph, every name of its codes, and the links that the base did not have."""
    given = all_links(source.links for source in sources)
    given = given.filter(pc.invert(pc.is_in(_link_keys(given), _link_keys(base.links))))
    named = all_nodes([base.nodes, *(source.nodes for source in sources), ends_of(given)])
    nodes = _first_names(named)
    links = all_links([base.links, given, _links_of_new_icd_codes(nodes, base.nodes)])
    return without_drug_products(tidied(Graph(nodes, numbered(nodes, links), all_links([])))), named, given


def _with_crosswalk(graph: Graph, given: pa.Table, crosswalk: pa.Table) -> Graph:
    # The links as they were given, not as merged: they decide who has a disease.
    leading = all_links([given.filter(pc.not_equal(given["relation"], ASSOCIATED)), graph.crosswalk])
    return replace(graph, crosswalk=distinct(all_links([crosswalk, _leading_into(graph.nodes, leading)])))


def _link_keys(links: pa.Table) -> pa.Array:
    return pc.binary_join_element_wise(
        keys(links, "_1"), keys(links, "_2"), links["relation"].combine_chunks(), " "
    )


def _first_names(named: pa.Table) -> pa.Table:
    names = pc.if_else(pc.equal(named["name"], ""), None, named["name"])
    first = named.set_column(2, "name", names).group_by(["vocabulary", "code"], use_threads=False)
    nodes = first.aggregate([("name", "first")]).sort_by([("vocabulary", "ascending"), ("code", "ascending")])
    return pa.table(
        {"vocabulary": nodes["vocabulary"], "code": nodes["code"], "name": nodes[2].fill_null("")}
    )


def _links_of_new_icd_codes(nodes: pa.Table, base_nodes: pa.Table) -> pa.Table:
    diagnoses = nodes.filter(pc.is_in(nodes["vocabulary"], pa.array(ICD_DIAGNOSES)))
    new = diagnoses.filter(rows_of(base_nodes, diagnoses) < 0)
    return icd_links(codes_in(new), set(codes_in(diagnoses)) if new.num_rows else set())


def _reaches_a_phecode(graph: Graph) -> Mask:
    _, component = connected_components(graph.adjacency, directed=False)
    return np.isin(component, component[graph.vocabulary == "Phecode"])


def _leading_into(nodes: pa.Table, links: pa.Table) -> pa.Table:
    """The links from which a node can be reached."""
    start, end = keys(links, "_1"), keys(links, "_2")
    useful = pc.is_in(end, keys(nodes))
    while (more := pc.or_(useful, pc.is_in(end, start.filter(useful)))).true_count > useful.true_count:
        useful = more
    return links.filter(useful)
