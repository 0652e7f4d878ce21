"""Airflow in a process of its own, since importing it takes over logging and reads the environment once."""

import os
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

DAGS = Path(__file__).parents[2] / "dags"


@dataclass(frozen=True)
class Finished:
    state: str
    run_type: str
    tasks: dict
    """The states of each task's instances."""
    xcom: dict
    announced: list
    """The assets that it updated."""


def set_up(home):
    for name in [name for name in os.environ if name.startswith(("AIRFLOW", "PHENORISK_"))]:
        del os.environ[name]
    os.environ.update(
        AIRFLOW_HOME=str(home), AIRFLOW__CORE__DAGS_FOLDER=str(DAGS), AIRFLOW__CORE__LOAD_EXAMPLES="false"
    )
    log = os.open(home / "output.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    from airflow.utils.db import upgradedb

    upgradedb()


def providers():
    from airflow.providers_manager import ProvidersManager

    return list(ProvidersManager().providers)


def run_dag(dag_id, environment, run_type="manual", logical_date=None, conf=None):
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models import dagrun
    from airflow.models.asset import AssetEvent
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from airflow.utils.types import DagRunType
    from sqlalchemy import select

    dag = DagBag(DAGS).dags[dag_id]
    for task in dag.tasks:
        task.retries = 0
    # dag.test() labels every run manual.
    with (
        patch.dict(os.environ, environment),
        patch.object(
            dagrun, "get_or_create_dagrun", typed(dagrun.get_or_create_dagrun, DagRunType(run_type))
        ),
    ):
        run = dag.test(logical_date=logical_date, run_conf=conf)
    with create_session() as session:
        tasks = {}
        for instance in run.get_task_instances(session=session):
            tasks.setdefault(instance.task_id, []).append(str(instance.state))
        values = session.scalars(select(XComModel).filter_by(dag_id=dag_id, run_id=run.run_id))
        xcom = {row.task_id: row.value for row in values}
        events = session.scalars(select(AssetEvent).filter_by(source_dag_id=dag_id, source_run_id=run.run_id))
        return Finished(
            str(run.state), str(run.run_type), tasks, xcom, [event.asset.name for event in events]
        )


def typed(create, run_type):
    def created(*, session, **named):
        run = create(session=session, **named)
        run.run_type = run_type
        session.commit()
        return run

    return created
