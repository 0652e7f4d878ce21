"""The command tree, and the one place where a failure becomes a message and an exit code."""

import logging
import sys

import typer

from phenorisk.cli import embeddings, graph
from phenorisk.errors import PhenoriskError

app = typer.Typer(
    help="Phenotype risk scores from a health system's own records.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(graph.app, name="graph")
app.add_typer(embeddings.app, name="embeddings")


def main() -> None:
    logger = logging.getLogger("phenorisk")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="phenorisk")
    except PhenoriskError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
