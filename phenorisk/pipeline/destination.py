"""Where the settings say that results go, and the form in which the settings are stored with them."""

import json
import re

from phenorisk.pipeline.service_settings import ServiceSettings
from phenorisk.pipeline.settings import Settings
from phenorisk.results.target import Target, results_target
from phenorisk.tables.database_url import is_postgres, parse_url, shown
from phenorisk.tables.location import is_url

DEFAULT_FILE = "phenorisk.duckdb"
# Free text, such as report_note, may mention a URL without being one.
_STARTS_AS_URL = re.compile(r"\s*\S*://")


def destination(settings: Settings) -> Target:
    beside_cdm = settings.omop and is_url(settings.omop) and is_postgres(parse_url(settings.omop))
    location = settings.results or (settings.omop if beside_cdm else None) or DEFAULT_FILE
    return results_target(location, settings.results_schema)


def without_secrets(settings: Settings) -> str:
    """As JSON: the settings that shape the scores, and any others that were set."""
    shaping = {"method", "top_k", "lookback_years", "inactive_days", "source_id_column"}
    given = settings.model_fields_set.difference(ServiceSettings.model_fields)
    stored = settings.model_dump(mode="json", include=shaping | given)
    for name, value in stored.items():
        if isinstance(value, str) and _STARTS_AS_URL.match(value) and is_url(value):
            # An export's parameters can name patients.
            stored[name] = shown(parse_url(value.partition("?")[0] if name == "fhir" else value))
    return json.dumps(stored, sort_keys=True)
