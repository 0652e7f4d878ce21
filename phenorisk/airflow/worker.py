"""What a task needs on the worker: the run's settings, and its job. DAG files do not import this."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from phenorisk.airflow import option
from phenorisk.airflow.connections import locations
from phenorisk.errors import GateError
from phenorisk.pipeline import workspace
from phenorisk.pipeline.destination import DEFAULT_FILE, destination
from phenorisk.pipeline.job import Job
from phenorisk.pipeline.settings import Settings, load_settings


def run_date() -> date:
    """Manual and asset-triggered runs may have no logical date."""
    run = get_current_context()["dag_run"]
    return (run.logical_date or run.run_after).date()


def embeddings_link(settings: Settings) -> Path:
    return settings.cache_dir / "current"


def site_settings() -> Settings:
    """Params win over Connections, and those over variables and the settings file."""
    context, config = get_current_context(), option("config")
    params = context["params"]
    # A run's conf is merged into its Params whether the DAG declares a key or not.
    given = {
        name: params[name]
        for name in context["dag"].params
        if name in Settings.model_fields and params[name] is not None
    }
    settings = load_settings(Path(config) if config else None, **locations(params), **given)
    # A worker's own folders will not do as defaults: the next task may run on another machine.
    home = (settings.work_dir or Path(AIRFLOW_HOME, "phenorisk")).resolve()
    if not settings.work_dir:
        home.mkdir(mode=0o700, exist_ok=True)
    shared = {"work_dir": home, "cache_dir": home / "cache"} | (
        {} if settings.no_validate else {"report": home / f"{context['dag'].dag_id}.html"}
    )
    defaults: dict[str, object] = {
        key: path for key, path in shared.items() if key not in settings.model_fields_set
    }
    if not settings.results and isinstance(destination(settings).location, Path):
        defaults["results"] = str(home / DEFAULT_FILE)
    return settings.model_copy(update=defaults)


def run_settings() -> Settings:
    """With the refreshed embeddings, unless the site names its own."""
    settings = site_settings()
    link = embeddings_link(settings)
    if settings.embeddings or not link.exists():
        return settings
    return settings.model_copy(update={"embeddings": link})


@contextmanager
def job_in(folder: str, settings: Settings | None = None) -> Iterator[Job]:
    settings = settings or run_settings()
    try:
        with workspace.held(Path(folder), timedelta(hours=settings.lease_hours)):
            yield Job(settings, Path(folder))
    except GateError as error:
        # The same snapshot would fail the same way, so there is no retry.
        raise AirflowFailException(str(error)) from None
