"""What a long step is doing, on standard error and only when that is a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def _display() -> Progress:
    return Progress(
        *Progress.get_default_columns()[:3],
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with _display() as display:
        yield from display.track(items, total=total, description=description)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """For work whose length is not known."""
    with _display() as display:
        display.add_task(description, total=None)
        yield
