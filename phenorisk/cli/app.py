"""The command tree, and the one place where a failure becomes a message and an exit code."""

import logging
import signal
import sys
from typing import Annotated

import typer

from phenorisk import __version__
from phenorisk.cli import (
    airflow,
    embeddings,
    explain,
    graph,
    inspect,
    phenotype,
    refresh,
    run,
    runs,
    serve,
    setup,
    worklist,
)
from phenorisk.errors import PhenoriskError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(setup.demo)
app.command()(setup.init)
app.command()(inspect.inspect)
app.command()(run.run)
# A negative person_id looks like an option.
app.command(context_settings={"ignore_unknown_options": True})(explain.explain)
app.command()(serve.serve)
app.command()(serve.export)
app.command()(airflow.airflow)
app.command()(worklist.worklist)
app.add_typer(runs.app, name="runs")
app.add_typer(phenotype.app, name="phenotype")
app.add_typer(graph.app, name="graph")
embeddings.app.command()(refresh.refresh)
app.add_typer(embeddings.app, name="embeddings")


@app.callback(invoke_without_command=True)
def phenorisk(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Phenotype risk scores from a health system's own records.

    Example: phenorisk demo
    """
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    # Schedulers stop a job with SIGTERM. Unwinding removes the run's copy of the patient records.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logger = logging.getLogger("phenorisk")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="phenorisk")
    except PhenoriskError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
