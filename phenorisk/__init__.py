"""Phenotype risk scores from a health system's own records. The Python API is that of `phenorisk.api`."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from phenorisk.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Loaded on first use, so that `phenorisk --help` does not wait for numpy and Arrow."""
        if name in ("InputError", "Settings", "explain", "inspect", "load_settings", "query", "run"):
            return getattr(import_module("phenorisk.api"), name)
        raise AttributeError(f"module 'phenorisk' has no attribute {name!r}")
