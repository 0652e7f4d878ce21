"""`phenorisk graph`."""

import typer

from phenorisk.cli.embeddings_options import Edges, Nodes, OutFolder
from phenorisk.cli.shell import Config, Crosswalk, Json, print_json, print_table, settings_from

app = typer.Typer(help="Build the knowledge graph.", no_args_is_help=True)


@app.command(epilog="Example: phenorisk graph build --nodes nodes.tsv --edges edges.tsv --out graph")
def build(
    context: typer.Context,
    nodes: Nodes = None,
    edges: Edges = None,
    crosswalk: Crosswalk = None,
    out: OutFolder = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Join the built-in phecode and ICD maps with further sources."""
    from phenorisk.pipeline.embed_graph import build_graph

    built = build_graph(settings_from(context))
    if as_json:
        print_json(built)
        return
    print_table("Nodes", ["vocabulary", "codes"], built["nodes_by_vocabulary"].items())
    pairs = built["vocabulary_pairs"]
    print_table("Edges between vocabularies", list(pairs[0]), [list(pair.values()) for pair in pairs])
    print(f"{built['nodes']:,} nodes and {built['edges']:,} edges are in {built['out']}.")
    if not any(pair["associated"] for pair in pairs):
        print("No association ties a drug or a test to a disease. Add --phemap or --edges.")
