"""`phenorisk runs`."""

from typing import TYPE_CHECKING, Annotated

import typer

from phenorisk.cli.shell import Config, Fhir, Json, Omop, Results, print_json, print_table, settings_from

if TYPE_CHECKING:
    from phenorisk.results.history import StoredRun

app = typer.Typer(
    no_args_is_help=True, help="List, roll back and delete runs.\n\nExample: phenorisk runs list"
)


@app.command("list")
def list_(
    context: typer.Context,
    results: Results = None,
    omop: Omop = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the stored runs, latest first.

    Example: phenorisk runs list --results phenorisk.duckdb
    """
    from phenorisk.pipeline.destination import destination
    from phenorisk.results.history import list_runs

    _print_runs(list_runs(destination(settings_from(context))), as_json)


@app.command()
def verify(
    context: typer.Context,
    results: Results = None,
    omop: Omop = None,
    fhir: Fhir = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Mark the runs whose person_ids a reload of the source has changed. Make it the last step of a load.

    Example: phenorisk runs verify --omop postgresql://localhost/omop
    """
    from phenorisk.pipeline import history

    _print_runs(history.verify(settings_from(context)), as_json)


@app.command()
def rollback(
    context: typer.Context,
    run_id: Annotated[
        str | None, typer.Argument(help="The run to withdraw. Default: the latest with current scores.")
    ] = None,
    results: Results = None,
    omop: Omop = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Withdraw a run, so that the scores and promotions from before it are current again.

    Example: phenorisk runs rollback --results phenorisk.duckdb
    """
    from phenorisk.pipeline.destination import destination
    from phenorisk.results.history import roll_back

    done = roll_back(destination(settings_from(context)), run_id)
    if as_json:
        print_json(done)
        return
    rows = ([phecode, run or "no scores"] for phecode, run in done.now_current.items())
    print_table(f"Rolled back {done.rolled_back}", ["phecode", "now current"], rows)
    if done.predates_reload:
        print("People have been renumbered since then. Go by source_id, never person_id, until the next run.")


@app.command()
def prune(
    context: typer.Context,
    keep_runs: Annotated[int | None, typer.Option(help="Runs of each phenotype to keep.")] = None,
    results: Results = None,
    omop: Omop = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Delete old runs for good. Current scores, promoted scorecards and their validation always stay.

    Example: phenorisk runs prune --keep-runs 30 --results phenorisk.duckdb
    """
    from phenorisk.pipeline.destination import destination
    from phenorisk.results import history

    settings = settings_from(context)
    deleted = history.prune(destination(settings), settings.require("keep_runs"))
    if as_json:
        print_json({"deleted": deleted})
    else:
        print(f"Deleted {', '.join(deleted) or 'nothing'}.")


@app.command()
def migrate(
    context: typer.Context, results: Results = None, omop: Omop = None, config: Config = None
) -> None:
    """Bring the results tables of an earlier phenorisk up to date. A run does this by itself.

    Example: phenorisk runs migrate --results phenorisk.duckdb
    """
    from phenorisk.pipeline.destination import destination
    from phenorisk.results import history

    history.migrate(destination(settings_from(context)))
    print("The results tables are up to date.")


def _print_runs(runs: list["StoredRun"], as_json: bool) -> None:
    if as_json:
        print_json(runs)
        return
    print_table(
        "Runs, latest first",
        [
            "run",
            "status",
            "as of",
            "method",
            "scores",
            "current",
            "promoted",
            "checks not passed",
            "renumbered since",
        ],
        (
            [
                r.run_id,
                r.status,
                r.as_of or "last record",
                r.method,
                r.scores,
                r.current,
                r.promoted,
                r.checks_not_passed,
                r.predates_reload,
            ]
            for r in runs
        ),
    )
