"""Applies the promoted scorecards to today's records, and publishes the scores if both gates pass."""

from airflow.sdk import DAG

from phenorisk.airflow import tasks
from phenorisk.airflow.params import score_params
from phenorisk.airflow.schedules import RECORDS, SCORECARDS, SCORES, scheduled

with DAG(
    "phenorisk_score", doc_md=__doc__, params=score_params(), **scheduled("score_cron", RECORDS, SCORECARDS)
):
    tasks.run_steps(outlet=SCORES)
