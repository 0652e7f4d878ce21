"""What to train and where. Needs no torch, so that finding cached embeddings is quick."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phenorisk import __version__
from phenorisk.embeddings.graph import Graph
from phenorisk.embeddings.graph_files import fingerprint
from phenorisk.embeddings.recipe import Recipe

NO_ENCODER = "none"
# Raise it when the same graph and recipe come to give other vectors.
MODEL_VERSION = 2


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    name_encoder: str
    seed: int
    device: str
    cache_dir: Path

    def settings(self) -> dict[str, Any]:
        return {
            "model_version": MODEL_VERSION,
            "recipe": self.recipe.model_dump(),
            "name_encoder": self.name_encoder if self.recipe.inductive else None,
            "seed": self.seed,
        }

    def identity(self, graph: Graph) -> str:
        described = [__version__, self.settings(), encoder_stamps(self.name_encoder), fingerprint(graph)]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def encoder_stamps(name_encoder: str) -> list[tuple[str, int]]:
    """Changes when the weights in an encoder's folder are replaced."""
    return [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(name_encoder).glob("*.safetensors"))]
