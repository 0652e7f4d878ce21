"""`phenorisk embeddings`: the commands that make vectors."""

from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli import embeddings_explore, embeddings_judge
from phenorisk.cli.embeddings_options import (
    Device,
    Edges,
    GraphFolder,
    MaxSteps,
    NameEncoder,
    Nodes,
    OutFolder,
    Preset,
    RecipeFile,
    Seed,
)
from phenorisk.cli.graph import print_graph
from phenorisk.cli.shell import Config, Crosswalk, Embeddings, Json, print_json, print_table, settings_from

app = typer.Typer(help="Train, judge and explore code vectors.", no_args_is_help=True)
app.add_typer(embeddings_judge.app)
app.add_typer(embeddings_explore.app)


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


@app.command(
    epilog="Example: phenorisk embeddings extend --embeddings embeddings --nodes local.tsv --out extended"
)
def extend(
    context: typer.Context,
    embeddings: Embeddings = None,
    nodes: Nodes = None,
    edges: Edges = None,
    crosswalk: Crosswalk = None,
    out: OutFolder = None,
    name_encoder: NameEncoder = None,
    device: Device = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Embed new codes from their names and neighbours, without training. Old vectors stay as they are."""
    from phenorisk.pipeline.embed_extend import extend_embeddings

    done = extend_embeddings(settings_from(context))
    if as_json:
        print_json(done)
        return
    print(f"{done['vectors']:,} vectors, {done['added']:,} of them new, are in {done['out']}.")
    if done["unplaced"]:
        print(f"{done['unplaced']:,} codes have neither a name nor a path to a phecode, and got none.")


@app.command(epilog="Example: phenorisk embeddings fetch clinvec --out downloads")
def fetch(
    context: typer.Context,
    release: Annotated[str, typer.Argument(metavar="clinvec|clingraph|phemap", help="What to download.")],
    out: OutFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A mirror of the publisher's server.")
    ] = None,
    sha256: Annotated[str | None, typer.Option(help="The checksum that PheMap must have.")] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Download a published release. After an interruption, the same command resumes."""
    from phenorisk.pipeline.embed_releases import fetch_release

    fetched = fetch_release(release, settings_from(context))
    if as_json:
        print_json(fetched)
        return
    print_table(
        f"Files in {fetched['out']}",
        list(fetched["files"][0]),
        [list(file.values()) for file in fetched["files"]],
    )
    following = "graph build --clingraph" if release.lower() == "clingraph" else "embeddings import"
    print(f"Next: phenorisk {following} {fetched['out']} --out DIR")


@app.command("import", epilog="Example: phenorisk embeddings import downloads --out embeddings")
def import_(
    context: typer.Context,
    path: Annotated[
        Path, typer.Argument(help="A folder or file of ClinVec, with ClinGraph_nodes.csv, or of PheMap.")
    ],
    out: OutFolder = None,
    crosswalk: Crosswalk = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Make an embeddings folder from ClinVec's files, or a graph folder from PheMap's."""
    from phenorisk.pipeline.embed_releases import import_release

    done = import_release(path, settings_from(context))
    if as_json:
        print_json(done)
    elif "vectors" not in done:
        print_graph(done)
    else:
        print(f"{done['vectors']:,} vectors are in {done['out']}. Zero or repeated: {done['left_out']:,}.")
