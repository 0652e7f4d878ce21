"""`phenorisk phenotype`."""

from typing import Annotated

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
    Method,
    Omop,
    print_json,
    print_table,
    settings_from,
)

app = typer.Typer(
    help="Find a phenotype and see its codes.\n\nExample: phenorisk phenotype search kidney",
    no_args_is_help=True,
)


@app.command()
def search(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(help="Words of a name, or the start of a phecode.")],
    limit: Limit = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the phenotypes that match best.

    Example: phenorisk phenotype search chronic kidney
    """
    from phenorisk.pipeline import definitions

    found = definitions.search(settings_from(context), " ".join(words))
    if as_json:
        print_json(found)
    elif found:
        rows = ([match.phecode, match.name, match.sex, "; ".join(match.synonyms)] for match in found)
        print_table("Phenotypes", ["phecode", "name", "sex", "also known as"], rows)
    else:
        print("No phenotype matches.")


@app.command()
def show(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A phecode, a definition or an exact name.")],
    omop: Omop = None,
    fhir: Fhir = None,
    athena: Athena = None,
    max_skipped: MaxSkipped = None,
    embeddings: Embeddings = None,
    crosswalk: Crosswalk = None,
    method: Method = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the codes that make a person diagnosed, with the site's counts if a source is given.

    Example: phenorisk phenotype show ckd --omop omop.duckdb
    """
    from phenorisk.pipeline import definitions

    found = definitions.show(settings_from(context), name)
    if as_json:
        print_json(found)
        return
    shown = 4 if found.people is None else 5
    print_table(
        f"{found.phecode} {found.name}" + (f", {found.sex} only" if found.sex else ""),
        ["vocabulary", "code", "name", "history of", "people"][:shown],
        ([c.vocabulary, c.code, c.name, c.history or None, c.people][:shown] for c in found.codes),
    )
    if found.people is not None:
        print(f"{found.people:,} people have one of these codes.")
    if found.excluded:
        print(f"Not counted: {', '.join(found.excluded)}.")
    print(f"Related diagnoses are phecodes {', '.join(found.exclusion_range)}.")
