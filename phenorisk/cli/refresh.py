"""`phenorisk embeddings refresh`."""

from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.shell import Config, Fhir, Json, Omop, print_json, settings_from


def refresh(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(help="A link to keep pointing at the embeddings in use.")
    ] = None,
    omop: Omop = None,
    fhir: Fhir = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Train on today's vocabulary, and replace the embeddings in use only if the new ones evaluate no worse.

    Example: phenorisk embeddings refresh --omop postgresql://localhost/omop --out embeddings
    """
    from phenorisk.pipeline import refresh as pipeline

    outcome = pipeline.refresh(settings_from(context))
    if as_json:
        print_json(outcome)
    else:
        print(f"{'Now using' if outcome.replaced else 'Not using'} {outcome.candidate}. {outcome.reason}")
