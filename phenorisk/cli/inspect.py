"""`phenorisk inspect`."""

import typer

from phenorisk.cli.shell import (
    Athena,
    Config,
    Crosswalk,
    Embeddings,
    Fhir,
    Json,
    Limit,
    MaxSkipped,
    Omop,
    Strict,
    print_json,
    print_table,
    settings_from,
)


def inspect(
    context: typer.Context,
    omop: Omop = None,
    fhir: Fhir = None,
    athena: Athena = None,
    strict: Strict = None,
    max_skipped: MaxSkipped = None,
    embeddings: Embeddings = None,
    crosswalk: Crosswalk = None,
    limit: Limit = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Show a source's people and dates, and which of its codes map.

    Example: phenorisk inspect --omop exports/omop.zip
    """
    from phenorisk.pipeline import inspect as pipeline

    settings = settings_from(context)
    found = pipeline.inspect(settings)
    if as_json:
        print_json(found)
        return
    print(
        f"{found.people:,} people, {found.deaths:,} deaths, {found.visits:,} visits, {found.events:,} events."
    )
    if found.first_event:
        strays = f" (stray dates up to {found.last_event})" if found.last_event != found.events_end else ""
        print(f"Events run from {found.first_event} to {found.events_end}{strays}.")
    reach = "a vector" if settings.embeddings else "a phecode (drugs, labs and procedures need --embeddings)"
    print(f"{found.events_resolved:,} events reach {reach}.")
    if found.events_ambiguous:
        print(
            f"{found.events_ambiguous:,} have a source value that fits two vocabularies: set "
            "source_vocabularies."
        )
    if found.events_borrowing_icd10cm:
        print(
            f"{found.events_borrowing_icd10cm:,} are WHO ICD-10, read as ICD-10-CM for want of a WHO "
            "--crosswalk."
        )
    print()
    print_table(
        "What maps",
        ["table", "vocabulary", "taken from", "events", "mapped", "share"],
        (
            [
                s.table,
                s.vocabulary,
                s.route,
                s.events,
                s.events_resolved,
                f"{s.events_resolved / s.events:4.0%}",
            ]
            for s in found.tables
        ),
    )
    if found.unresolved:
        print_table(
            "Commonest codes that do not map",
            ["table", "vocabulary", "code", "name", "events"],
            (
                [u.table, u.vocabulary, u.code, u.name if u.vocabulary or u.name else u.route, u.events]
                for u in found.unresolved
            ),
        )
    if found.notes:
        print_table(
            "Imperfect rows", ["table", "rule", "rows"], ([n.table, n.rule, n.rows] for n in found.notes)
        )
