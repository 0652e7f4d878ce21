"""Building the knowledge graph that the settings describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from phenorisk.embeddings.assembly import assemble, site_source
from phenorisk.embeddings.builtin import builtin_source
from phenorisk.embeddings.clingraph import EDGES_NAME, NODES_NAME, files_in, read_clingraph
from phenorisk.embeddings.folders import check_replaceable, write_file
from phenorisk.embeddings.graph import Graph
from phenorisk.embeddings.graph_files import read_graph, write_graph
from phenorisk.embeddings.phemap import read_phemap
from phenorisk.embeddings.sources import all_links, all_nodes, read_files
from phenorisk.embeddings.summary import summarise
from phenorisk.pipeline.extract import site_vocabulary
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.links import MAPS_TO, SiteVocabulary, read_links
from phenorisk.vocabularies.vectors import sha256


def build_graph(settings: Settings) -> dict[str, Any]:
    """Writes the graph to `settings.out`, and returns its counts."""
    out = settings.require("out")
    check_replaceable(out, "graph")
    site = site_vocabulary(settings) if settings.omop else None
    graph = graph_from(settings, site)
    counts = summarise(graph)
    write_graph(graph, out, provenance(settings, site) | {"graph": counts})
    return {"out": str(out)} | counts


def graph_from(settings: Settings, site: SiteVocabulary | None, *, connected: bool = False) -> Graph:
    with stage("Building the graph"):
        sources = [
            *([read_phemap(settings.phemap)] if settings.phemap else []),
            *([read_clingraph(settings.clingraph)] if settings.clingraph else []),
        ]
        known = [
            builtin_source().nodes,
            *(source.nodes for source in sources),
            *([site.nodes] if site else []),
        ]
        # Where two sources name a code, the earlier wins.
        files = read_files(settings.nodes, settings.edges, all_nodes(known))
        sources = [files, *([site_source(site)] if site else []), *sources]
        return assemble(sources, read_crosswalks(settings.crosswalk), connected=connected)


def read_crosswalks(files: Sequence[Path]) -> pa.Table:
    return all_links(read_links(file, MAPS_TO) for file in files)


def described(files: Sequence[Path]) -> list[dict[str, str]]:
    return [{"name": file.name, "sha256": sha256(file)} for file in files]


def provenance(settings: Settings, site: SiteVocabulary | None) -> dict[str, Any]:
    """Which codes a site has recorded is derived from its patients, though it says nothing of any one."""
    sources = [{"name": "built-in maps"}, *([{"name": "site vocabulary"}] if site else [])]
    files = [*settings.nodes, *settings.edges, *settings.crosswalk, *filter(None, [settings.phemap])]
    if settings.clingraph:
        files += [files_in(settings.clingraph, name)[0] for name in (NODES_NAME, EDGES_NAME)]
    return {
        "sources": sources + described(files),
        "patient_data": False,
        "limited_to_site_codes": site is not None,
    }


def export_graph(settings: Settings) -> dict[str, Any]:
    from phenorisk.embeddings.pyg import hetero_data, serialised

    out = settings.require("out")
    data = hetero_data(read_graph(settings.require("graph"))[0])
    write_file(out, serialised(data))
    return {"out": str(out), "nodes": data.num_nodes, "edges": data.num_edges}
