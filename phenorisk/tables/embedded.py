"""The one way in which DuckDB is started."""

from collections.abc import Mapping
from pathlib import Path

import duckdb


def connect(
    file: Path | None = None, *, read_only: bool = False, config: Mapping[str, str] | None = None
) -> duckdb.DuckDBPyConnection:
    """It downloads no extension, reads no Python variable as a table, and draws no progress bar."""
    quiet = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false"}
    connection = duckdb.connect(file or ":memory:", read_only, {**quiet, **(config or {})})
    connection.execute("SET enable_progress_bar = false")
    return connection
