"""Settings of the `graph` and `embeddings` commands. They are part of `Settings`."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field


class EmbeddingSettings(BaseModel):
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where embeddings are trained.")
    name_encoder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2",
        min_length=1,
        description="Encodes the names of codes: a hub name, a folder, or none for n-grams and no download.",
    )
    preset: Literal["default", "paper"] = Field(
        "default", description="The architecture and training recipe."
    )
    recipe: Path | None = Field(None, description="A TOML file of changes to the preset.")
    max_steps: int | None = Field(None, ge=1, description="Train for at most this many steps.")
    nodes: list[Path] = Field([], description="Node files for the knowledge graph.")
    edges: list[Path] = Field([], description="Edge files for the knowledge graph.")
    graph: Path | None = Field(None, description="A folder made by `graph build`.")
    out: Path | None = Field(None, description="Where a `graph` or `embeddings` command writes.")
