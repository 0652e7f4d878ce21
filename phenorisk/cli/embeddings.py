"""`phenorisk embeddings`."""

import typer

app = typer.Typer(help="Train code vectors.", no_args_is_help=True)
