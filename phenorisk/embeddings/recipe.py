"""The architecture and the training schedule, with the two presets."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from phenorisk.errors import InputError


class Recipe(BaseModel):
    """docs/embeddings-training.md explains each key. A count of 0 means no limit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # False is the paper's way: noise as input, one node and edge type, and every node in the transformer.
    inductive: bool = True
    layers: int = Field(default=2, ge=1)
    heads: int = Field(default=4, ge=1)
    width: int = Field(default=128, ge=1)
    dimension: int = Field(default=96, ge=2)
    dropout: float = Field(default=0.15, ge=0, lt=1)
    name_share: float = Field(default=0.35, ge=0, lt=1)

    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    temperature: float = Field(default=0.05, gt=0)
    negatives: int = Field(default=256, ge=1)
    shared_negatives: bool = True
    balance: float = Field(default=0.25, ge=0, le=1)
    masked_share: float = Field(default=0.3, gt=0, lt=1)
    batch_edges: int = Field(default=16_384, ge=1)
    neighbours: int = Field(default=0, ge=0)

    epochs: float = Field(default=105, gt=0)
    max_steps: int = Field(default=400, ge=0)
    check_every: int = Field(default=25, ge=1)
    patience: int = Field(default=4, ge=0)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self

    def changed(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump() | changes)


PRESETS = {
    "default": Recipe(),
    "paper": Recipe(
        inductive=False,
        layers=4,
        heads=3,
        width=3 * 512,
        dimension=128,
        dropout=0,
        name_share=0,
        learning_rate=1e-5,
        weight_decay=0,
        temperature=1,
        negatives=3,
        shared_negatives=False,
        balance=0,
        batch_edges=100,
        neighbours=20,
        epochs=10,
        max_steps=0,
        check_every=500,
        patience=0,
    ),
}


def read_recipe(file: Path, preset: Recipe) -> Recipe:
    """The preset, with the keys that the TOML file sets."""
    try:
        return preset.changed(**tomllib.loads(file.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{file}: {' '.join([*map(str, problem['loc']), problem['msg']])}.") from None
    except ValueError as error:
        raise InputError(f"{file} is not TOML: {error}.") from None
