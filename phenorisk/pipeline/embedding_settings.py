"""Settings of the `graph` and `embeddings` commands. They are part of `Settings`."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from phenorisk.pipeline.list_settings import Paths, Texts


class EmbeddingSettings(BaseModel):
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of every random choice.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where embeddings are trained.")
    name_encoder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2",
        min_length=1,
        description="Encodes the names of codes: a hub name, a folder, or none for n-grams and no download.",
    )
    preset: Literal["default", "paper"] = Field(
        "default", description="The architecture and training recipe."
    )
    recipe: Path | None = Field(
        None, description="A TOML file of changes to the preset.", examples=["recipe.toml"]
    )
    max_steps: int | None = Field(
        None, ge=1, description="Train for at most this many steps.", examples=[600]
    )

    nodes: Paths = Field([], description="Node files for the knowledge graph.", examples=[["nodes.tsv"]])
    edges: Paths = Field([], description="Edge files for the knowledge graph.", examples=[["edges.tsv"]])
    phemap: Path | None = Field(
        None,
        description="PheMap's file, for the knowledge graph.",
        examples=["PheMap_Mapped_Terminologies_1.1.csv"],
    )
    clingraph: Path | None = Field(
        None,
        description="A folder with ClinGraph's nodes and edges, for the knowledge graph.",
        examples=["clingraph"],
    )
    graph: Path | None = Field(None, description="A folder made by `graph build`.", examples=["graph"])
    out: Path | None = Field(
        None, description="Where a `graph` or `embeddings` command writes.", examples=["out"]
    )

    server: str | None = Field(
        None,
        repr=False,
        description="A mirror for `embeddings fetch`.",
        examples=["https://mirror.example.org"],
    )
    sha256: str | None = Field(
        None,
        pattern="^[0-9a-fA-F]{64}$",
        description="The checksum that a fetched PheMap must have.",
        examples=["0" * 64],
    )

    no_retrain: bool = Field(
        False, description="`embeddings evaluate` skips held-out edges, which need a training."
    )
    hide_source: Texts = Field(
        [], description="Sources that `embeddings evaluate` hides in turn.", examples=[["phemap"]]
    )
    pairs: Paths = Field([], description="Files of related pairs to evaluate on.", examples=[["pairs.tsv"]])
    code_lists: Paths = Field(
        [], description="Files of phecodes' code lists to evaluate on.", examples=[["lists.tsv"]]
    )
    stays: Path | None = Field(
        None,
        description="Hospital stays with columns dx1, dx2 and so on, to evaluate on.",
        examples=["stays.csv"],
    )
    stay_vocabulary: Literal["ICD9CM", "ICD10CM"] = Field("ICD9CM", description="How the stays are coded.")
    trials: int = Field(20, ge=1, description="Trainings that `embeddings tune` tries.")

    vocabulary: Texts = Field(
        [],
        description="The vocabularies that `embeddings similar`, `map` and `review` draw on.",
        examples=[["RxNorm"]],
    )
    disease: Texts = Field(
        [], description="The diseases of `embeddings compose`, `map` and `review`.", examples=[["585.3"]]
    )
    ratings: Paths = Field(
        [], description="Rated sheets, or folders of them, for `embeddings review`.", examples=[["returned"]]
    )
