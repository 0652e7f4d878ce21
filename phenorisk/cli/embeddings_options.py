"""Options that several `graph` and `embeddings` commands share."""

from pathlib import Path
from typing import Annotated

import typer

Nodes = Annotated[list[Path] | None, typer.Option(help="A file of vocabulary, code and name. Repeatable.")]
Edges = Annotated[list[Path] | None, typer.Option(help="A file of links between codes. Repeatable.")]
GraphFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder made by `graph build`.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write.")]
OutFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The file to write.")]
Seed = Annotated[int | None, typer.Option(help="Seed of every random choice. Default: 0.")]
Device = Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="Default: auto.")]
Preset = Annotated[str | None, typer.Option(metavar="default|paper", help="The architecture and recipe.")]
RecipeFile = Annotated[Path | None, typer.Option(metavar="FILE", help="TOML changes to the preset.")]
MaxSteps = Annotated[int | None, typer.Option(help="Train for at most this many steps.")]
NameEncoder = Annotated[
    str | None, typer.Option(help="A hub name, a folder, or none. Default: all-MiniLM-L6-v2, from the hub.")
]
Vocabulary = Annotated[list[str] | None, typer.Option(help="Only codes of this vocabulary. Repeatable.")]
Disease = Annotated[list[str] | None, typer.Option(help="A phecode, VOCABULARY:CODE or a name.")]
