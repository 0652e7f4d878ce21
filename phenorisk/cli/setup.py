"""`phenorisk demo` and `phenorisk init`: the first steps with the product."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.run import print_summary
from phenorisk.cli.shell import Json, print_json, print_table, settings_from


def demo(
    context: typer.Context,
    dir: Annotated[Path | None, typer.Option(help="Where its files go. Default: phenorisk-demo.")] = None,
    people: Annotated[int | None, typer.Option(help="Size of the population. Default: 20,000.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the population and the training.")] = None,
    as_json: Json = False,
) -> None:
    """Make a synthetic OMOP database, then score and validate three diseases. Downloads nothing.

    Example: phenorisk demo --dir phenorisk-demo
    """
    from phenorisk.pipeline.demo import run

    done = run.run_demo(settings_from(context))
    if as_json:
        print_json(done)
        return
    print(f"All {done.run.coverage.people:,} people in {done.omop} are SYNTHETIC.\n")
    print_summary(done.run)
    print(f"\nTry this in any DuckDB client, on {done.results}:\n\n{run.QUERY}\n")
    print_table("It gives", list(done.top[0]), (list(row.values()) for row in done.top))
    print("To see why the first is ranked so high:\n")
    where = ["--results", done.results, "--omop", done.omop]
    print(" ", shlex.join(["phenorisk", "explain", done.top[0]["person_id"], "--phenotype", "ckd", *where]))
    print(f"\nTo see how far these scores can be trusted, open {done.run.report} in a browser.")


def init(
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("phenorisk.toml"),
) -> None:
    """Write a commented settings file. An existing file is never replaced.

    Example: phenorisk init
    """
    from phenorisk.pipeline.template import write_template

    write_template(config)
    print(f"Wrote {config}. Set omop and phenotype in it, then try `phenorisk inspect`.")
