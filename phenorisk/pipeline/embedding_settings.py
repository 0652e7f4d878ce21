"""Settings of the `graph` and `embeddings` commands. They are part of `Settings`."""

from typing import Literal

from pydantic import BaseModel, Field


class EmbeddingSettings(BaseModel):
    seed: int = Field(0, ge=0, description="Seed of every random choice.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where embeddings are trained.")
