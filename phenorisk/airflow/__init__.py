"""The Airflow provider. Airflow imports this file in every process, so it imports nothing heavy."""

from typing import Any

from phenorisk import __version__

_OPTIONS = {
    "config": ("The path of phenorisk's settings file on every worker.", ""),
    "gpu_queue": ("The queue whose workers have a GPU, for training embeddings.", ""),
    "refresh_cron": ("When to refresh the embeddings, in UTC, besides on a new vocabulary.", "0 0 1 * *"),
    "validate_cron": ("When to validate, in UTC, besides on new embeddings.", "0 12 1 * *"),
    "score_cron": ("When to score, in UTC, besides on new records or scorecards.", "0 3 * * *"),
}


def provider_info() -> dict[str, Any]:
    options = {
        name: {
            "description": text,
            "version_added": None,
            "type": "string",
            "example": None,
            "default": value,
        }
        for name, (text, value) in _OPTIONS.items()
    }
    return {
        "package-name": "phenorisk",
        "name": "phenorisk",
        "description": "Phenotype risk scores from OMOP and FHIR records",
        "versions": [__version__],
        "config": {"phenorisk": {"description": "The phenorisk DAGs.", "options": options}},
    }


def option(name: str) -> str:
    """Of Airflow's [phenorisk] section."""
    from airflow.sdk.configuration import conf

    return str(conf.get("phenorisk", name, fallback=_OPTIONS[name][1]))
