"""Writing an embeddings folder, and loading its model again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from phenorisk.embeddings.folders import published, read_manifest
from phenorisk.embeddings.graph import Graph, Matrix
from phenorisk.embeddings.graph_files import write_tables
from phenorisk.embeddings.model import Model
from phenorisk.embeddings.names import NameEncoder, NgramEncoder
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.plan import MODEL_VERSION
from phenorisk.embeddings.recipe import Recipe
from phenorisk.embeddings.vector_files import KIND, write_vectors
from phenorisk.errors import InputError

MODEL_FILE = "model.safetensors"


def write_embeddings(
    out: Path,
    graph: Graph,
    vectors: Matrix,
    model: Model,
    encoder: NameEncoder | None,
    manifest: Mapping[str, Any],
) -> None:
    arrays = {"name_basis": model.name_basis}
    if isinstance(encoder, NgramEncoder):
        arrays |= {"ngram_rarity": encoder.rarity, "ngram_basis": encoder.basis}
    tensors = model.network.state_dict() | {name: torch.as_tensor(array) for name, array in arrays.items()}
    with published(out, KIND, manifest) as draft:
        write_tables(graph, draft)
        write_vectors(graph.nodes, vectors, draft)
        (draft / MODEL_FILE).write_bytes(save(tensors))


def read_model(folder: Path, device: torch.device) -> tuple[Model, NgramEncoder | None]:
    manifest = read_manifest(folder, MODEL_FILE, remedy="Give a folder made by `phenorisk embeddings train`.")
    try:
        if manifest["settings"]["model_version"] != MODEL_VERSION:
            raise InputError(f"{folder / MODEL_FILE} is from another version of phenorisk. Train it again.")
        recipe = Recipe.model_validate(manifest["settings"]["recipe"])
        tensors = load_file(folder / MODEL_FILE)
        name_basis = tensors.pop("name_basis").numpy()
        ngrams = [tensors.pop(name).numpy() for name in ("ngram_rarity", "ngram_basis") if name in tensors]
        network = Network(recipe, len(name_basis))
        network.load_state_dict(tensors)
    except (KeyError, ValueError, RuntimeError, SafetensorError):
        raise InputError(f"{folder / MODEL_FILE} is not the model that its manifest describes.") from None
    return Model(recipe, network.to(device), name_basis), NgramEncoder(*ngrams) if ngrams else None
