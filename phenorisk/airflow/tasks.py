"""The steps of `phenorisk run` as tasks. Only a folder's path, shard numbers and counts pass between them.

Each imports its step when it runs, so that parsing a DAG stays quick.
"""

from typing import Any

from airflow.sdk import chain, task
from airflow.sdk.exceptions import AirflowSkipException

# More shards than this are shared out, since a task takes seconds to start.
MOST_SCORING_TASKS = 32


@task
def start() -> str:
    from phenorisk.airflow.worker import job_in, run_date, run_settings
    from phenorisk.pipeline import steps, workspace

    settings = run_settings()
    folder = workspace.new_folder(settings.work_dir)
    try:
        with job_in(str(folder), settings) as job:
            steps.begin(job, run_date())
    except BaseException:
        workspace.remove(folder)
        raise
    return str(folder)


@task
def extract(folder: str) -> list[list[int]]:
    """Returns the shards of each scoring task."""
    from phenorisk.airflow.worker import job_in
    from phenorisk.pipeline.steps import extract_records

    with job_in(folder) as job:
        extract_records(job)
        shards = job.population.snapshot.shards
    return [list(shards[first::MOST_SCORING_TASKS]) for first in shards[:MOST_SCORING_TASKS]]


@task
def step(folder: str, name: str) -> None:
    from phenorisk.airflow.worker import job_in
    from phenorisk.pipeline.run import STEPS

    with job_in(folder) as job:
        STEPS[name](job)


@task
def score(folder: str, shards: list[int]) -> None:
    from phenorisk.airflow.worker import job_in
    from phenorisk.pipeline.steps import score_shards

    with job_in(folder) as job:
        score_shards(job, shards)


@task(multiple_outputs=False)
def publish(folder: str) -> dict[str, Any]:
    from phenorisk.airflow.worker import job_in
    from phenorisk.pipeline.publishing import publish_run

    with job_in(folder) as job:
        summary = publish_run(job)
    return {
        "run_id": summary.run_id,
        "phenotypes": len(summary.phenotypes),
        "validated": sum(phenotype.verdict == "validated" for phenotype in summary.phenotypes),
        "withheld": len(summary.withheld),
        "promoted": len(summary.promoted),
        "warnings": sum(not check.passed for check in summary.checks),
        "report": summary.report and str(summary.report),
    }


@task
def clean_up(folder: str) -> None:
    from pathlib import Path

    from phenorisk.pipeline.workspace import remove

    remove(Path(folder))


@task
def train() -> str:
    from phenorisk.airflow.worker import site_settings
    from phenorisk.pipeline.refresh import train_candidate

    settings = site_settings()
    if settings.embeddings:
        raise AirflowSkipException("The settings name their own embeddings, which are left as they are.")
    return str(train_candidate(settings))


@task
def replace_if_no_worse(candidate: str) -> None:
    """Being skipped keeps it from announcing new embeddings."""
    from pathlib import Path

    from phenorisk.airflow.worker import embeddings_link, site_settings
    from phenorisk.pipeline.refresh import adopt_if_no_worse

    settings = site_settings()
    outcome = adopt_if_no_worse(settings, Path(candidate), embeddings_link(settings))
    if not outcome.replaced:
        raise AirflowSkipException(outcome.reason)


def run_steps(outlet: object) -> None:
    """Adds a whole run to the DAG. Its patient data is removed at the end, whichever task fails."""
    folder: Any = start()  # It stands for the text that the task will return.

    def plain(name: str) -> Any:
        return step.override(task_id=name)(folder, name)

    shards, cleaned = extract(folder), clean_up(folder)
    chain(
        shards,
        plain("check_source"),
        plain("build"),
        score.partial(folder=folder).expand(shards=shards),
        plain("rank"),
        plain("validate"),
        plain("check_scores"),
        publish.override(outlets=[outlet])(folder),
        # With on_failure_fail_dagrun, this task alone would decide whether the run has failed.
        cleaned.as_teardown(setups=folder),
    )
