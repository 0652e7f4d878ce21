"""`phenorisk run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from phenorisk.cli.shell import (
    Athena,
    Config,
    Crosswalk,
    Embeddings,
    Fhir,
    Json,
    MaxSkipped,
    Method,
    Omop,
    Results,
    Strict,
    print_json,
    print_table,
    settings_from,
)

if TYPE_CHECKING:
    from phenorisk.pipeline.run import RunSummary

_WITHHELD_SHOWN = 5


def run(
    context: typer.Context,
    omop: Omop = None,
    fhir: Fhir = None,
    athena: Athena = None,
    strict: Strict = None,
    max_skipped: MaxSkipped = None,
    phenotype: Annotated[
        list[str] | None,
        typer.Option(help="A phecode, a definition (ckd), an exact name, or all. Repeatable."),
    ] = None,
    embeddings: Embeddings = None,
    crosswalk: Crosswalk = None,
    as_of: Annotated[
        str | None,
        typer.Option(
            metavar="DATE|last-record",
            help="The index date. Default: today, or the day after the events end if that is earlier.",
        ),
    ] = None,
    method: Method = None,
    top_k: Annotated[int | None, typer.Option(help="Features per phenotype. Default: 150.")] = None,
    lookback_years: Annotated[int | None, typer.Option(help="Years of history used. Default: 5.")] = None,
    no_validate: Annotated[
        bool | None, typer.Option("--no-validate", help="Score without validating.")
    ] = None,
    results: Results = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Score everyone for one or more phenotypes, and publish the scores.

    Example: phenorisk run --omop postgresql://localhost/omop --phenotype ckd --phenotype 250.2
    """
    from phenorisk.pipeline import run as pipeline

    summary = pipeline.run(settings_from(context))
    if as_json:
        print_json(summary)
    else:
        print_summary(summary)


def print_summary(summary: "RunSummary") -> None:
    print_table(
        f"Scores as of {summary.as_of or 'the last record'}, {summary.method} method",
        ["phecode", "name", "scored", "diagnosed", "short history", "inactive", "features", "verdict"],
        (
            [
                p.phecode,
                p.name,
                p.scored,
                p.diagnosed,
                p.insufficient_history,
                p.inactive,
                p.features,
                p.verdict,
            ]
            for p in summary.phenotypes
        ),
    )
    for phecode, reason in list(summary.withheld.items())[:_WITHHELD_SHOWN]:
        print(f"Withheld {phecode}: {reason}")
    if len(summary.withheld) > _WITHHELD_SHOWN:
        print(f"{len(summary.withheld) - _WITHHELD_SHOWN:,} more are withheld; --json lists them.")
    mapped = summary.coverage
    print(
        f"{mapped.events_resolved / mapped.events:.0%} of {mapped.events:,} events mapped; "
        "`phenorisk inspect` shows the rest."
    )
    if mapped.events_borrowing_icd10cm:
        print("WHO ICD-10 codes were read as ICD-10-CM. Give a WHO map as --crosswalk to avoid that.")
    print(f"Published run {summary.run_id} to {summary.results}, view phenorisk_current.")
