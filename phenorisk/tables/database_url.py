"""Database URLs as people write them, and as SQLAlchemy, libpq and messages need them."""

import os
import re

import sqlalchemy
from psycopg import ProgrammingError
from psycopg.conninfo import make_conninfo

from phenorisk.errors import InputError

CONNECT_TIMEOUT_SECONDS = 10
_EXAMPLE = "postgresql://user:password@host:5432/database"
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)


def parse_url(text: str) -> sqlalchemy.URL:
    """Any spelling of a PostgreSQL URL comes back with the psycopg driver."""
    try:
        url = sqlalchemy.make_url(text.strip())
    except (sqlalchemy.exc.ArgumentError, ValueError):
        # The parser's own message can quote the text, password included.
        raise InputError(f"The database URL cannot be read. Write it like {_EXAMPLE}") from None
    if any("@" in (part or "") for part in (url.host, url.database)) or re.search(r"@.*\?[^=]*@", text):
        # The rest of the password would be taken for the host, and shown in messages.
        raise InputError("The database URL has more than one '@'. Write an '@' in a password as %40.")
    return url.set(drivername="postgresql+psycopg") if is_postgres(url) else url


def is_postgres(url: sqlalchemy.URL) -> bool:
    return url.get_backend_name().lower() in ("postgres", "postgresql")


def shown(url: sqlalchemy.URL) -> str:
    """The URL without its secrets, for messages and logs."""
    public = url.difference_update_query([key for key in url.query if _SECRET_KEY.search(key)])
    if is_postgres(url):
        public = public.set(drivername="postgresql")
    return public.render_as_string(hide_password=True)


def conninfo(url: sqlalchemy.URL) -> str:
    """The libpq connection string. It holds the password: never show it."""
    options = url.translate_connect_args(username="user", database="dbname")
    options |= {key: ",".join(values) for key, values in url.normalized_query.items()}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options.setdefault("connect_timeout", CONNECT_TIMEOUT_SECONDS)
    try:
        return make_conninfo(**options)
    except ProgrammingError as error:
        raise InputError(f"{shown(url)}: {str(error).strip()}") from None
