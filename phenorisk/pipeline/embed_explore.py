"""Questions to ask of embeddings: `similar`, `compose`, `map` and `review`."""

from pathlib import Path
from typing import Any

import numpy as np

from phenorisk.embeddings.assembly import assemble
from phenorisk.embeddings.composition import compose
from phenorisk.embeddings.folders import check_writable, write_file
from phenorisk.embeddings.graph import Graph
from phenorisk.embeddings.graph_files import EDGES_FILE, read_graph
from phenorisk.embeddings.review_sheets import KEY_FILE, write_sheets
from phenorisk.embeddings.sources import Source, all_links, node_table
from phenorisk.embeddings.space import Space
from phenorisk.errors import InputError
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.vectors import Vectors, read_vectors


def _space(settings: Settings) -> Space:
    return Space(read_vectors(settings.require("embeddings")))


def graph_folder(settings: Settings) -> Path | None:
    """The graph that the settings name, else the one that the embeddings were trained on."""
    embeddings: Path = settings.require("embeddings")
    return settings.graph or (embeddings if (embeddings / EDGES_FILE).exists() else None)


def graph_of(vectors: Vectors, settings: Settings) -> Graph:
    """For vectors from elsewhere and no --graph, the built-in maps."""
    if folder := graph_folder(settings):
        return read_graph(folder)[0]
    nodes = node_table(zip(vectors.codes, vectors.names, strict=True))
    return assemble([Source(nodes, all_links([]))], all_links([]))


def similar(query: str, settings: Settings) -> dict[str, Any]:
    space = _space(settings)
    row = space.find(query)
    return {
        "query": space.entry(row),
        "similar": space.nearest(row, space.rows_in(settings.vocabulary), settings.limit),
    }


def composed(symptoms: list[str], settings: Settings) -> dict[str, Any]:
    space = _space(settings)
    rows = [space.find(symptom, prefer="ICD9CM") for symptom in symptoms]
    diseases = [space.find(disease) for disease in settings.require("disease")]
    return {
        "symptoms": [space.entry(row) for row in rows],
        "diseases": [compose(space, rows, disease, settings.seed) for disease in diseases],
    }


def draw_map(settings: Settings) -> dict[str, Any]:
    from phenorisk.embeddings.atlas import USUAL_VOCABULARIES, page

    out, space = settings.require("out"), _space(settings)
    if len(settings.disease) > 1:
        raise InputError("A map opens on one --disease. Choose any other on the page.")
    check_writable(out)
    rows = space.rows_in(
        settings.vocabulary or [name for name in USUAL_VOCABULARIES if name in space.vocabularies]
    )
    disease = space.find(settings.disease[0]) if settings.disease else None
    if disease is not None:
        rows = np.union1d(rows, [disease])
    with stage("Laying out the map"):
        write_file(out, page(space, rows, disease, settings.seed).encode())
    return {"out": str(out), "codes": len(rows)}


def review_sheets(settings: Settings) -> dict[str, Any]:
    out, space = settings.require("out"), _space(settings)
    diseases = list(dict.fromkeys(map(space.find, settings.require("disease"))))
    if not (folder := graph_folder(settings)):
        raise InputError(
            "Controls are matched on degree, and these vectors come with no graph. Give --graph."
        )
    among = space.rows_in(settings.vocabulary or ["SNOMED" if "SNOMED" in space.vocabularies else "ICD10CM"])
    sheets = write_sheets(space, read_graph(folder)[0], diseases, among, out, settings.seed)
    return {"sheets": sheets, "key": out / KEY_FILE}


def review_ratings(settings: Settings) -> dict[str, Any]:
    from phenorisk.embeddings.review_ratings import analyse

    key = settings.require("out") / KEY_FILE
    found = (
        file
        for path in settings.ratings
        for file in (sorted(path.rglob("*.csv")) if path.is_dir() else [path])
    )
    sheets = [file for file in dict.fromkeys(file.resolve() for file in found) if file != key.resolve()]
    return {"diseases": analyse(key, sheets)}
