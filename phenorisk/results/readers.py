"""Connections that a server keeps open. Neither kind holds anything that publishing waits for."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import duckdb
import psycopg
import pyarrow as pa
import sqlalchemy
from psycopg_pool import AsyncConnectionPool

from phenorisk.errors import InputError
from phenorisk.results.assessments import Row
from phenorisk.results.layout import Session, identifier
from phenorisk.results.target import Target, reading
from phenorisk.tables.database_url import conninfo

Fetch = Callable[..., Awaitable[list[Row]]]
"""Takes a statement and its parameters. A database that cannot be read is an InputError."""

_CONNECTIONS = 8
_WAIT_SECONDS, _STATEMENT_SECONDS = 5, 30


def rows_of(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def open_reader(target: Target) -> AbstractAsyncContextManager[Fetch]:
    if isinstance(target.location, Path):
        return _duckdb(target, target.location)
    return _postgres(target, target.location)


@asynccontextmanager
async def _postgres(target: Target, url: sqlalchemy.URL) -> AsyncIterator[Fetch]:
    async def configure(connection: psycopg.AsyncConnection[Any]) -> None:
        await connection.execute(
            f"SET search_path TO {identifier(target.schema)}; SET default_transaction_read_only = on; "
            f"SET statement_timeout = '{_STATEMENT_SECONDS}s'".encode()
        )

    options = {"autocommit": True, "cursor_factory": psycopg.AsyncRawCursor, "client_encoding": "utf8"}
    pool = AsyncConnectionPool(
        conninfo(url),
        kwargs=options,
        min_size=1,
        max_size=_CONNECTIONS,
        timeout=_WAIT_SECONDS,
        configure=configure,
        open=False,
    )

    async def fetch(sql: str, *parameters: object, again: bool = True) -> list[Row]:
        try:
            async with pool.connection() as connection:
                try:
                    return await (await connection.execute(sql.encode(), parameters, binary=True)).fetchall()
                except psycopg.OperationalError:
                    if not (again and connection.broken):
                        raise
        except psycopg.Error as error:
            # Its message may quote a parameter.
            raise InputError(f"Cannot read the results at {target} ({type(error).__name__}).") from None
        await pool.check()  # After a restart of the server, the other idle connections are dead too.
        return await fetch(sql, *parameters, again=False)

    async with pool:
        yield fetch


@asynccontextmanager
async def _duckdb(target: Target, path: Path) -> AsyncIterator[Fetch]:
    file, one_at_a_time = _ReplacedFile(target, path), anyio.CapacityLimiter(1)

    async def fetch(sql: str, *parameters: object) -> list[Row]:
        return await anyio.to_thread.run_sync(file.rows, sql, parameters, limiter=one_at_a_time)

    with file.opened:
        yield fetch


class _ReplacedFile:
    """Publishing renames a new file into place, which is opened at the next statement."""

    def __init__(self, target: Target, path: Path) -> None:
        self._target, self._path = target, path
        self.opened = ExitStack()
        self._open: tuple[tuple[int, int], Session] | None = None

    def rows(self, sql: str, parameters: tuple[object, ...]) -> list[Row]:
        try:
            status = self._path.stat()
            version = (status.st_ino, status.st_mtime_ns)
            if not self._open or self._open[0] != version:
                self._open = None
                self.opened.close()
                self._open = version, self.opened.enter_context(reading(self._target))
            return rows_of(self._open[1].execute(sql, *parameters))
        except (OSError, duckdb.Error) as error:
            self._open = None
            raise InputError(f"Cannot read the results at {self._target} ({type(error).__name__}).") from None
