"""What files and databases have in common."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa


@dataclass(frozen=True)
class Only:
    """Rows whose column holds one of the values."""

    column: str
    values: Collection[int] | Collection[str]


class Source(Protocol):
    def place(self, table: str) -> str:
        """Where the table is, for messages."""

    def columns(self, table: str) -> Sequence[str] | None:
        """Lower-case names; None where there is no such table."""

    def read(self, table: str, columns: Sequence[str], only: Only | None = None) -> Iterator[pa.RecordBatch]:
        """The columns in whatever types they have. `only` is a hint: other rows may come too."""
