"""`run`: every step in one process, from a source to published scores."""

from collections.abc import Callable
from datetime import date

from phenorisk.pipeline import gates, steps
from phenorisk.pipeline.extract import private_folder
from phenorisk.pipeline.job import Job
from phenorisk.pipeline.publishing import publish_run
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.summary import RunSummary

# Those that take nothing but the job, under the names of their Airflow tasks.
STEPS: dict[str, Callable[[Job], None]] = {
    "check_source": gates.check_source,
    "build": steps.build_scorecards,
    "rank": steps.rank,
    "validate": steps.validate_scorecards,
    "check_scores": gates.check_scores,
}


def run(settings: Settings) -> RunSummary:
    with private_folder(settings) as work:
        job = Job(settings, work, in_one_process=True)
        steps.begin(job, date.today())
        steps.extract_records(job)
        gates.check_source(job)
        steps.build_scorecards(job)
        steps.score_shards(job, job.population.snapshot.shards)
        steps.rank(job)
        steps.validate_scorecards(job)
        gates.check_scores(job)
        return publish_run(job)
