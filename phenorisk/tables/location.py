"""A source or a destination is written as a database URL or as a path."""

import os
from pathlib import Path

_DUCKDB = "duckdb:///"


def is_url(location: str) -> bool:
    """DuckDB's own URL is just a way to write a path."""
    return "://" in location and not location.startswith(_DUCKDB)


def path_of(location: str) -> Path:
    # Path.expanduser raises for an unknown user.
    return Path(os.path.expanduser(location.removeprefix(_DUCKDB)))  # noqa: PTH111
