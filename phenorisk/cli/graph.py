"""`phenorisk graph`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from phenorisk.cli.embeddings_options import Edges, GraphFolder, Nodes, OutFile, OutFolder
from phenorisk.cli.shell import Config, Crosswalk, Json, Omop, print_json, print_table, settings_from

app = typer.Typer(help="Build the knowledge graph.", no_args_is_help=True)


@app.command(epilog="Example: phenorisk graph build --nodes nodes.tsv --edges edges.tsv --out graph")
def build(
    context: typer.Context,
    omop: Omop = None,
    phemap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="PheMap's mapped terminologies.")
    ] = None,
    clingraph: Annotated[
        Path | None, typer.Option(metavar="DIR", help="ClinGraph's nodes and edges.")
    ] = None,
    nodes: Nodes = None,
    edges: Edges = None,
    crosswalk: Crosswalk = None,
    out: OutFolder = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Join the built-in phecode and ICD maps with a site's vocabulary and further sources."""
    from phenorisk.pipeline.embed_graph import build_graph

    (print_json if as_json else print_graph)(build_graph(settings_from(context)))


def print_graph(built: dict[str, Any]) -> None:
    print_table("Nodes", ["vocabulary", "codes"], built["nodes_by_vocabulary"].items())
    pairs = built["vocabulary_pairs"]
    print_table("Edges between vocabularies", list(pairs[0]), [list(pair.values()) for pair in pairs])
    print(f"{built['nodes']:,} nodes and {built['edges']:,} edges are in {built['out']}.")
    if not any(pair["associated"] for pair in pairs):
        print("No association ties a drug or a test to a disease. Add --phemap or --edges.")


@app.command(epilog="Example: phenorisk graph export --graph graph --out graph.pt")
def export(
    context: typer.Context,
    graph: GraphFolder = None,
    out: OutFile = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write a graph for torch-geometric: HeteroData.from_dict(torch.load(FILE, weights_only=True))."""
    from phenorisk.pipeline.embed_graph import export_graph

    exported = export_graph(settings_from(context))
    if as_json:
        print_json(exported)
    else:
        print(f"{exported['nodes']:,} nodes and {exported['edges']:,} edges are in {exported['out']}.")
