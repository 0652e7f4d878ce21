"""Where results go: a schema on a PostgreSQL server, or in a DuckDB file of their own."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy

from phenorisk.errors import InputError
from phenorisk.results import duckdb_file, postgres
from phenorisk.results.layout import Session, schema_version, stored_version
from phenorisk.tables.database_url import is_postgres, parse_url, shown
from phenorisk.tables.location import is_url, path_of

# PostgreSQL would cut a longer name short without saying so.
_LONGEST_NAME = 63


@dataclass(frozen=True, repr=False)
class Target:
    location: sqlalchemy.URL | Path
    schema: str = "results"

    def __repr__(self) -> str:
        place = self.location if isinstance(self.location, Path) else shown(self.location)
        return f"{place} (schema {self.schema})"


def results_target(location: str, schema: str = "results") -> Target:
    if not (schema.isprintable() and 0 < len(schema.encode()) <= _LONGEST_NAME):
        raise InputError(f"The results schema needs a printable name of 1 to {_LONGEST_NAME} bytes.")
    if is_url(location):
        url = parse_url(location)
        if is_postgres(url):
            return Target(url, schema)
    elif location.lower().endswith(".duckdb"):
        return Target(path_of(location).resolve(), schema)
    # The text is not repeated: it may be a connection string with a password.
    raise InputError("Results go to a PostgreSQL URL (postgresql://user@host/database) or a .duckdb file.")


def check_target(target: Target) -> None:
    """Fails now if publishing there would fail at the end of a long run. Creates nothing."""
    if isinstance(target.location, Path):
        duckdb_file.check(target.location, target.schema)
    else:
        postgres.check(target.location, target.schema)


def has_been_written(target: Target) -> bool:
    return _version(target) is not None


def is_outdated(target: Target) -> bool:
    return _version(target) not in (None, schema_version())


def _version(target: Target) -> int | None:
    if isinstance(target.location, Path) and not target.location.exists():
        return None
    with reading(target) as session:
        return stored_version(session)


def reading(target: Target) -> AbstractContextManager[Session]:
    """One consistent, read-only view."""
    if isinstance(target.location, Path):
        return duckdb_file.reading(target.location, target.schema)
    return postgres.reading(target.location, target.schema)


def writing(target: Target) -> AbstractContextManager[Session]:
    """One writer at a time, whose changes appear together when the block ends without an error."""
    if isinstance(target.location, Path):
        return duckdb_file.writing(target.location, target.schema)
    return postgres.writing(target.location, target.schema)
