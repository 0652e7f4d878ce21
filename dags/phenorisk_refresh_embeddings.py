"""Trains embeddings on today's vocabulary. They replace those in use only if they evaluate no worse."""

from airflow.sdk import DAG

from phenorisk.airflow import option, tasks
from phenorisk.airflow.params import source_params
from phenorisk.airflow.schedules import EMBEDDINGS, VOCABULARY, scheduled

with DAG(
    "phenorisk_refresh_embeddings",
    doc_md=__doc__,
    params=source_params(),
    **scheduled("refresh_cron", VOCABULARY),
):
    queue = option("gpu_queue")
    train = tasks.train.override(queue=queue) if queue else tasks.train
    tasks.replace_if_no_worse.override(outlets=[EMBEDDINGS])(train())
