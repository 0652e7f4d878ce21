"""From Airflow Connections to the `omop`, `fhir` and `results` settings. What it returns is never logged."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from psycopg.pq import Conninfo

from phenorisk.airflow.params import DEFAULT_CONNECTIONS
from phenorisk.errors import InputError


def locations(params: Mapping[str, Any]) -> dict[str, str]:
    """A source that the run names replaces the default source of either kind."""
    named = {name: params.get(f"{name}_conn_id") for name in DEFAULT_CONNECTIONS}
    names_source, found = named["omop"] or named["fhir"], {}
    for name, default in DEFAULT_CONNECTIONS.items():
        if names_source and name != "results" and not named[name]:
            continue
        try:
            connection = Connection.get(named[name] or default)
        except AirflowNotFoundException:
            if named[name]:
                raise InputError(f"Airflow has no Connection {named[name]}.") from None
        else:
            found[name] = _location(connection)
    return found


def _location(connection: Connection) -> str:
    if connection.conn_type == "fs":
        if not (path := connection.extra_dejson.get("path")):
            raise InputError(f"The Connection {connection.conn_id} has no path.")
        return str(path)
    if connection.conn_type in ("http", "https"):
        return _server(connection)
    hook = BaseHook.get_hook(connection.conn_id)
    if connection.conn_type != "postgres":
        return str(hook.get_sqlalchemy_engine().url.render_as_string(hide_password=False))
    # The hook's URL leaves out extras such as sslmode, which the hook's own connections honour.
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    extras = {key: str(value) for key, value in connection.extra_dejson.items() if key in known}
    return str(hook.sqlalchemy_url.update_query_dict(extras).render_as_string(hide_password=False))


def _server(connection: Connection) -> str:
    if "://" not in (connection.host or "") or connection.port or connection.schema:
        raise InputError(
            f"Give the Connection {connection.conn_id} the whole URL as its host, like "
            "https://ehr.example.org/fhir, and no port or schema."
        )
    return str(connection.host)
