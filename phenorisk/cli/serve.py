"""`phenorisk serve` and `phenorisk export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.shell import Config, Json, Results, print_json, settings_from

PublicUrl = Annotated[
    str | None, typer.Option(help="The service's URL as clients call it. Default: the host and port.")
]


def serve(
    context: typer.Context,
    results: Results = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000. 0 takes a free port.")] = None,
    public_url: PublicUrl = None,
    jwks: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="The keys that sign SMART access tokens.")
    ] = None,
    jwt_issuer: Annotated[str | None, typer.Option(help="The issuer of those tokens.")] = None,
    jwt_audience: Annotated[
        str | None, typer.Option(help="Their audience. Default: the public URL with /fhir.")
    ] = None,
    audit_log: Annotated[
        Path | None, typer.Option(help="Where each access is recorded. Default: phenorisk-audit.jsonl.")
    ] = None,
    card_ppv: Annotated[
        float | None, typer.Option(help="The predictive value that a card must have. Default: 0.1.")
    ] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Answer FHIR RiskAssessment and CDS Hooks requests. Set PHENORISK_API_TOKEN, or a token is made.

    Example: phenorisk serve --results phenorisk.duckdb --port 8000
    """
    from phenorisk.service.server import listening

    with listening(settings_from(context)) as server:
        if as_json:
            print_json({"url": server.url, "token": server.generated_token})
        else:
            print(f"Serving FHIR at {server.url}/fhir and CDS Hooks at {server.url}/cds-services")
            if server.generated_token:
                print(f"Token, until the server stops: {server.generated_token}")
        sys.stdout.flush()
        server.run()


def export(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(help="A run's id. Default: the current scores.")] = None,
    out: Annotated[Path | None, typer.Option(help="The .ndjson file to write.")] = None,
    phenotype: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    results: Results = None,
    public_url: PublicUrl = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write published scores as FHIR RiskAssessment NDJSON.

    Example: phenorisk export --results phenorisk.duckdb --out RiskAssessment.ndjson
    """
    from phenorisk.pipeline import export as pipeline

    done = pipeline.export(settings_from(context), run)
    if as_json:
        print_json(done)
        return
    print(f"Wrote {done.resources:,} resources to {done.out}.")
    if done.without_patient_id:
        print(f"{done.without_patient_id:,} carry only a person_id: their source_id is missing or shared.")
