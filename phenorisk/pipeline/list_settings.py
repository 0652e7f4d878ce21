"""Types for settings that hold several values."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator
from pydantic_settings import NoDecode


def one_or_several(value: object) -> object:
    """A variable lists several with commas, or as JSON. A phecode may have been written as a number."""
    if isinstance(value, str):
        value = json.loads(value) if value.startswith("[") else value.split(",")
    return [str(item).strip() for item in (value if isinstance(value, list | tuple) else [value])]


Paths = Annotated[list[Path], NoDecode, BeforeValidator(one_or_several)]
Texts = Annotated[list[str], NoDecode, BeforeValidator(one_or_several)]
