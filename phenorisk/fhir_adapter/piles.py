"""Rows kept for later, so that all those with the same value in one column can be taken together."""

import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Protocol

import numpy as np

from phenorisk.fhir_adapter.rows import ROW, Rows, joined

_BUFFERED_ROWS = 2**17


class Piles(Protocol):
    count: int

    def add(self, rows: Rows) -> None: ...

    def read(self, number: int) -> Iterator[Rows]:
        """One pile, in parts of bounded size."""


class InMemory:
    count = 1

    def __init__(self, column: str) -> None:
        self._parts: list[Rows] = []

    def add(self, rows: Rows) -> None:
        self._parts.append(rows)

    def read(self, number: int) -> Iterator[Rows]:
        return (part for part in self._parts if len(part))


class OnDisk:
    def __init__(self, folder: Path, count: int, column: str) -> None:
        self.count = count
        self.rows = 0
        self._folder, self._column = Path(mkdtemp(dir=folder)), column
        self._buffer: list[Rows] = []
        self._buffered = 0
        self._lock = threading.Lock()

    def add(self, rows: Rows) -> None:
        self._buffer.append(rows)
        self._buffered += len(rows)
        self.rows += len(rows)
        if self._buffered >= _BUFFERED_ROWS:
            self._flush()

    def _flush(self) -> None:
        rows, self._buffer, self._buffered = joined(self._buffer), [], 0
        pile = (rows[self._column] % self.count).astype(np.uint16)
        parts = np.split(rows.take(np.argsort(pile, kind="stable")), np.bincount(pile).cumsum()[:-1])
        for number, part in enumerate(parts):
            if len(part):
                with (self._folder / str(number)).open("ab") as file:
                    file.write(part.view(np.uint8).data)

    def read(self, number: int) -> Iterator[Rows]:
        with self._lock:  # several piles may be read at once
            self._flush()
        with (self._folder / str(number)).open("a+b") as file:
            file.seek(0)
            while len(part := np.fromfile(file, ROW, _BUFFERED_ROWS)):
                yield part
