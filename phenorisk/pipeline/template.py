"""`init`: a settings file in which every setting is described, and all but one are commented out."""

import json
import re
import textwrap
from pathlib import Path

from pydantic_core import to_jsonable_python

from phenorisk.errors import InputError
from phenorisk.pipeline.settings import Settings

_INTRODUCTION = """\
# Settings of phenorisk. A PHENORISK_<NAME> variable overrides a line here, and an option overrides both.
# Remove the `#` before a setting to change it. Keep passwords out of this file: use PGPASSWORD or ~/.pgpass.
"""
# Nothing is deleted unless the settings ask, and a nightly run that keeps everything fills the disk.
_SET = ("keep_runs",)


def write_template(path: Path) -> None:
    # Our own fields come first, since they are the ones that every site sets.
    names = dict.fromkeys([*Settings.__annotations__, *Settings.model_fields])
    entries = [_entry(name) for name in names if name in Settings.model_fields]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join([_INTRODUCTION, *entries]))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _entry(name: str) -> str:
    field = Settings.model_fields[name]
    value = to_jsonable_python(
        field.examples[0] if field.examples else field.get_default(call_default_factory=True)
    )
    description = textwrap.fill(field.description or "", 110, initial_indent="## ", subsequent_indent="## ")
    return f"{description}\n{'' if name in _SET else '# '}{name} = {_toml(value)}\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in value)
        return (
            "{ "
            + ", ".join(f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True))
            + " }"
        )
    return json.dumps("" if value is None else value)
