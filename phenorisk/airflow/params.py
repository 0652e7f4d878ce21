"""The Params of the DAGs. One that is left empty takes its value from the settings file."""

from typing import Any

from airflow.sdk import Param

DEFAULT_CONNECTIONS = {"omop": "phenorisk_omop", "fhir": "phenorisk_fhir", "results": "phenorisk_results"}
_NAME = r"^[\w.-]+$"


def _optional(kind: str, description: str, **schema: Any) -> Param:
    return Param(None, description=description, type=["null", kind], **schema)


def source_params() -> dict[str, Param]:
    """Connections are given by id: Airflow stores a run's Params and shows them, so they hold no URL."""
    return {
        f"{name}_conn_id": _optional("string", f"Default: {conn_id}, if it exists.", pattern=_NAME)
        for name, conn_id in DEFAULT_CONNECTIONS.items()
    }


def _run_params() -> dict[str, Param]:
    return source_params() | {
        "phenotype": _optional(
            "array", "Phecodes, definitions, exact names, or all.", items={"type": "string"}
        ),
        "as_of": _optional(
            "string",
            "YYYY-MM-DD or last-record. Default: the run's date, or the day after the events end.",
            pattern=r"^(\d{4}-\d\d-\d\d|last-record)$",
        ),
        "method": _optional("string", "How scorecards are built.", enum=[None, "standard", "paper", "tuned"]),
        "accept_drift": _optional("boolean", "Drift from the last run only warns."),
    }


def validate_params() -> dict[str, Param]:
    return _run_params() | {
        "promote": Param(True, description="Promote the scorecards.", type="boolean"),
        "no_scores": Param(True, description="Leave publishing scores to the scoring DAG.", type="boolean"),
    }


def score_params() -> dict[str, Param]:
    cohorts = {"type": "integer", "minimum": 0}
    return _run_params() | {
        "scorecard": Param(
            "promoted",
            description="Where none is promoted, one is built.",
            type="string",
            enum=["promoted", "new"],
        ),
        "min_age": _optional("integer", "No row for anyone younger.", minimum=0, maximum=150),
        "max_age": _optional("integer", "No row for anyone older.", minimum=0, maximum=150),
        "include_cohort": _optional("array", "Rows only for these OMOP cohorts.", items=cohorts),
        "exclude_cohort": _optional("array", "No rows for these OMOP cohorts.", items=cohorts),
    }
