"""Builds each phenotype's scorecard, validates it on the site, writes the report and promotes it."""

from airflow.sdk import DAG

from phenorisk.airflow import tasks
from phenorisk.airflow.params import validate_params
from phenorisk.airflow.schedules import EMBEDDINGS, SCORECARDS, scheduled

with DAG(
    "phenorisk_validate", doc_md=__doc__, params=validate_params(), **scheduled("validate_cron", EMBEDDINGS)
):
    tasks.run_steps(outlet=SCORECARDS)
