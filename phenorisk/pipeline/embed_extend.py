"""Vectors for codes that a model never saw, from their names and neighbours, with no training."""

from typing import Any

import numpy as np

from phenorisk.embeddings.assembly import extended
from phenorisk.embeddings.devices import choose_device
from phenorisk.embeddings.folders import check_replaceable
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.model import Inputs
from phenorisk.embeddings.names import SentenceEncoder
from phenorisk.embeddings.sources import read_files
from phenorisk.embeddings.store import read_model, write_embeddings
from phenorisk.embeddings.summary import summarise
from phenorisk.embeddings.vector_files import KIND
from phenorisk.errors import InputError
from phenorisk.pipeline.embed import plan_of
from phenorisk.pipeline.embed_graph import described, read_crosswalks
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.vectors import read_vectors


def extend_embeddings(settings: Settings) -> dict[str, Any]:
    """Codes that had a vector keep it exactly, so that scores built on them stay comparable."""
    folder, out, device = (
        settings.require("embeddings"),
        settings.require("out"),
        choose_device(settings.device),
    )
    if not settings.nodes and not settings.edges:
        raise InputError("Give the new codes with --nodes, and their links with --edges.")
    check_replaceable(out, KIND)
    model, ngrams = read_model(folder, device)
    if not model.recipe.inductive:
        raise InputError(
            f"{folder} was trained on noise, not names, so it cannot place new codes. Train again."
        )
    (old, manifest), known = read_graph(folder), read_vectors(folder)
    added = read_files(settings.nodes, settings.edges, old.nodes)
    graph = extended(old, added, read_crosswalks(settings.crosswalk))
    plan = plan_of(manifest, settings)
    encoder = ngrams or SentenceEncoder(plan.name_encoder, plan.cache_dir, device)
    inputs = Inputs.of(graph, encoder, model.recipe, plan.seed)
    if inputs.names.shape[1] != model.network.enter.in_features:
        raise InputError(f"{plan.name_encoder} is not the name encoder that {folder} was trained with.")
    with stage("Embedding the new codes"):
        vectors = model.embed(inputs)
    rows = np.array([known.row.get(code, -1) for code in graph.codes])
    vectors[rows >= 0] = known.matrix[rows[rows >= 0]]
    placed = np.asarray(vectors.any(axis=1))
    kept = {key: manifest[key] for key in ("settings", "patient_data", "limited_to_site_codes")}
    sources = [*manifest["sources"], *described([*settings.nodes, *settings.edges, *settings.crosswalk])]
    metrics: dict[str, Any] = manifest["metrics"] | {"vectors": int(placed.sum())}
    manifest = kept | {
        "sources": sources,
        "metrics": metrics,
        "extends": known.checksum,
        "graph": summarise(graph),
    }
    write_embeddings(out, graph, vectors, model, encoder, manifest)
    return {"out": str(out), "added": int(placed[rows < 0].sum()), "unplaced": int((~placed).sum())} | metrics
