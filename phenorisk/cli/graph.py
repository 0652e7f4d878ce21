"""`phenorisk graph`."""

import typer

app = typer.Typer(help="Build the knowledge graph.", no_args_is_help=True)
