"""The Assets that link the DAGs to each other and to the site's own loads."""

from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any

from airflow.sdk import Asset, AssetOrTimeSchedule, CronTriggerTimetable

from phenorisk.airflow import option

# The site's loading tasks name these two as outlets.
VOCABULARY = Asset("phenorisk_vocabulary")
RECORDS = Asset("phenorisk_records")

EMBEDDINGS = Asset("phenorisk_embeddings")
SCORECARDS = Asset("phenorisk_scorecards")
SCORES = Asset("phenorisk_scores")


def scheduled(cron_option: str, *assets: Asset) -> dict[str, Any]:
    """Arguments for a DAG that runs at the configured time, and whenever one of the assets changes."""
    timetable = CronTriggerTimetable(option(cron_option), timezone="UTC")
    return {
        "schedule": AssetOrTimeSchedule(timetable=timetable, assets=reduce(or_, assets)),
        "catchup": False,
        "max_active_runs": 1,
        "default_args": {"retries": 2, "retry_delay": timedelta(minutes=1)},
        "tags": ["phenorisk"],
    }
