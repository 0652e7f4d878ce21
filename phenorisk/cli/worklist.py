"""`phenorisk worklist`."""

from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.shell import Config, Json, Omop, Results, print_json, settings_from


def worklist(
    context: typer.Context,
    phenotype: Annotated[list[str] | None, typer.Option(help="The phenotype, by phecode or name.")] = None,
    top: Annotated[int | None, typer.Option(help="How many people. Default: 100.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.xlsx|FILE.csv", help="Default: worklist.xlsx.")
    ] = None,
    results: Results = None,
    omop: Omop = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write the highest-ranked people who have no diagnosis to a spreadsheet. It holds patient data.

    Example: phenorisk worklist --phenotype ckd --top 200 --results phenorisk.duckdb
    """
    from phenorisk.pipeline.worklist import write_worklist

    written = write_worklist(settings_from(context))
    if as_json:
        print_json(written)
        return
    print(f"Wrote {written.people:,} people to {written.file}, as of {written.as_of}. It holds patient data.")
    if written.verdict != "validated":
        print(f"The verdict on this score is `{written.verdict}`. Do not act on it.")
    if written.predates_reload:
        print("People have been renumbered since this run, so person_id is left empty. Go by source_id.")
