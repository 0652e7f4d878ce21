"""`phenorisk embeddings`: the commands that make vectors."""

import typer

from phenorisk.cli.embeddings_options import (
    Device,
    GraphFolder,
    MaxSteps,
    NameEncoder,
    OutFolder,
    Preset,
    RecipeFile,
    Seed,
)
from phenorisk.cli.shell import Config, Crosswalk, Json, print_json, settings_from

app = typer.Typer(help="Train, judge and explore code vectors.", no_args_is_help=True)


@app.command(epilog="Example: phenorisk embeddings train --graph graph --out embeddings")
def train(
    context: typer.Context,
    graph: GraphFolder = None,
    out: OutFolder = None,
    preset: Preset = None,
    recipe: RecipeFile = None,
    max_steps: MaxSteps = None,
    name_encoder: NameEncoder = None,
    crosswalk: Crosswalk = None,
    seed: Seed = None,
    device: Device = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Train a heterogeneous graph transformer. After an interruption, the same command resumes."""
    from phenorisk.pipeline.embed import train_embeddings

    trained = train_embeddings(settings_from(context))
    if as_json:
        print_json(trained)
        return
    print(f"{trained['vectors']:,} vectors of width {trained['width']} are in {trained['out']}.")
    if trained["held_out_auc"] is not None:
        print(f"AUC on the edges held out for early stopping: {trained['held_out_auc']:.3f}.")
