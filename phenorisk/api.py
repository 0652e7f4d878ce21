"""The Python API: the same steps and settings as the command line."""

from collections.abc import Sequence

import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.explain import explain
from phenorisk.pipeline.inspect import inspect
from phenorisk.pipeline.run import run
from phenorisk.pipeline.settings import Settings, load_settings
from phenorisk.results import read

__all__ = ["InputError", "Settings", "explain", "inspect", "load_settings", "query", "run"]


def query(settings: Settings, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
    """Read-only SQL over the results. Tables need no schema, and parameters are $1, $2, ..."""
    return read.query(destination(settings), sql, parameters)
