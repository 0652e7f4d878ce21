"""Building the knowledge graph that the settings describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phenorisk.embeddings.assembly import assemble, site_source
from phenorisk.embeddings.builtin import builtin_source
from phenorisk.embeddings.folders import check_replaceable
from phenorisk.embeddings.graph import Graph
from phenorisk.embeddings.graph_files import write_graph
from phenorisk.embeddings.sources import all_links, all_nodes, read_files
from phenorisk.embeddings.summary import summarise
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.links import MAPS_TO, SiteVocabulary, read_links
from phenorisk.vocabularies.vectors import sha256


def build_graph(settings: Settings) -> dict[str, Any]:
    """Writes the graph to `settings.out`, and returns its counts."""
    out = settings.require("out")
    check_replaceable(out, "graph")
    site = None
    graph = graph_from(settings, site)
    counts = summarise(graph)
    write_graph(graph, out, provenance(settings, site) | {"graph": counts})
    return {"out": str(out)} | counts


def graph_from(settings: Settings, site: SiteVocabulary | None, *, connected: bool = False) -> Graph:
    with stage("Building the graph"):
        sources = [site_source(site)] if site else []
        known = all_nodes([builtin_source().nodes, *([site.nodes] if site else [])])
        sources.insert(0, read_files(settings.nodes, settings.edges, known))
        return assemble(sources, read_crosswalks(settings.crosswalk), connected=connected)


def read_crosswalks(files: Sequence[Path]) -> Any:
    return all_links(read_links(file, MAPS_TO) for file in files)


def described(files: Sequence[Path]) -> list[dict[str, str]]:
    return [{"name": file.name, "sha256": sha256(file)} for file in files]


def provenance(settings: Settings, site: SiteVocabulary | None) -> dict[str, Any]:
    """Which codes a site has recorded is derived from its patients, though it says nothing of any one."""
    sources = [{"name": "built-in maps"}, *([{"name": "site vocabulary"}] if site else [])]
    return {
        "sources": sources + described([*settings.nodes, *settings.edges, *settings.crosswalk]),
        "patient_data": False,
        "limited_to_site_codes": site is not None,
    }
