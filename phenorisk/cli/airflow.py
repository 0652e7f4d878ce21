"""`phenorisk airflow`."""

from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.shell import settings_from


def airflow(
    context: typer.Context,
    dags: Annotated[Path | None, typer.Option(help="The folder of the DAG files. Default: dags.")] = None,
    dir: Annotated[Path | None, typer.Option(help="Where its files go. Default: phenorisk-demo.")] = None,
    people: Annotated[int | None, typer.Option(help="Size of the population. Default: 20,000.")] = None,
    airflow_port: Annotated[int | None, typer.Option(help="On 127.0.0.1. Default: 8080.")] = None,
) -> None:
    """Start a local Airflow with the three DAGs and the demo's synthetic database. Ctrl-C stops it.

    Example: phenorisk airflow --dags dags
    """
    from phenorisk.pipeline.demo.local_airflow import demo_airflow

    with demo_airflow(settings_from(context)) as local:
        print(f"Airflow is at {local.url}. Sign in as admin, with the password in {local.password_file}.")
        print(
            f"The DAGs are running on SYNTHETIC records. Scores and reports go to {local.home}.", flush=True
        )
        local.wait()
