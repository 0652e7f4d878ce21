"""`phenorisk run`."""

from pathlib import Path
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
    from phenorisk.pipeline.summary import RunSummary

_WITHHELD_SHOWN = 5
_NOTES_UP_TO = 10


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
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The report. Default: phenorisk-report.html.")
    ] = None,
    cohort: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PHENOTYPE=]ID", help="Take cases from this cohort of the COHORT table. Repeatable."
        ),
    ] = None,
    two_dates: Annotated[
        bool | None, typer.Option("--two-dates", help="A case needs codes on two distinct dates.")
    ] = None,
    choose_k: Annotated[
        bool | None, typer.Option("--choose-k", help="Choose the number of features, on a separate split.")
    ] = None,
    write_cohorts: Annotated[
        bool | None, typer.Option("--write-cohorts", help="Write the matched cohorts to the results' COHORT.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of every random choice. Default: 0.")] = None,
    min_age: Annotated[int | None, typer.Option(help="Give no row to anyone younger.")] = None,
    max_age: Annotated[int | None, typer.Option(help="Give no row to anyone older.")] = None,
    include_cohort: Annotated[
        list[int] | None, typer.Option(help="Give rows only to this OMOP cohort's members. Repeatable.")
    ] = None,
    exclude_cohort: Annotated[
        list[int] | None, typer.Option(help="Give no row to this OMOP cohort's members. Repeatable.")
    ] = None,
    scorecard: Annotated[
        str | None,
        typer.Option(metavar="new|promoted", help="Build scorecards, or apply promoted ones. Default: new."),
    ] = None,
    promote: Annotated[
        bool | None, typer.Option("--promote", help="Promote the scorecards, for later runs to apply.")
    ] = None,
    no_scores: Annotated[
        bool | None, typer.Option("--no-scores", help="Store scorecards and validation, but no scores.")
    ] = None,
    accept_drift: Annotated[
        bool | None, typer.Option("--accept-drift", help="Drift from the last run only warns.")
    ] = None,
    write_measurements: Annotated[
        bool | None, typer.Option("--write-measurements", help="Also write OMOP MEASUREMENT rows.")
    ] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Score everyone for one or more phenotypes, validate the scores, and publish them.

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
    _print_validation(summary)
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
    if warned := dict.fromkeys(check.rule for check in summary.checks if not check.passed):
        print(f"Data-quality warnings: {', '.join(warned)}. The table phenorisk_check has the figures.")
    if summary.has_scores:
        print(f"Published run {summary.run_id} to {summary.results}, view phenorisk_current.")
    else:
        print(f"Stored run {summary.run_id} in {summary.results}, with no scores.")
    if summary.promoted:
        print(f"Promoted {len(summary.promoted):,} of {len(summary.phenotypes):,} scorecards.")
    if summary.pruned:
        print(f"Deleted {len(summary.pruned):,} of the earlier runs, as keep_runs asks.")
    if summary.report:
        print(f"The report is {summary.report}.")


def _print_validation(summary: "RunSummary") -> None:
    if judged := [p for p in summary.phenotypes if p.concordance is not None]:
        print_table(
            "Validation on this site's patients",
            ["phecode", "matched concordance", "gain in AUC", "probabilities", "verdict"],
            ([p.phecode, p.concordance, p.auc_gain, p.gives_probability, p.verdict] for p in judged),
        )
    if len(summary.phenotypes) <= _NOTES_UP_TO:
        for phenotype in summary.phenotypes:
            for note in phenotype.notes:
                print(f"{phenotype.phecode}: {note}")
    if any(p.verdict != "validated" for p in summary.phenotypes):
        print("Do not act on a score whose verdict is anything but `validated`.")
