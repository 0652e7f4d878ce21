"""Validation against the R4B models of fhir.resources, which take R4 too."""

import re

import msgspec
from fhir.resources.R4B import get_fhir_model_class
from pydantic import ValidationError

from phenorisk.fhir_adapter.decoding import Json
from phenorisk.fhir_adapter.problems import Unreadable

_ELEMENT = re.compile(r"[a-z_][A-Za-z_]{0,50}|\d{1,6}")
_SHOWN = 3


def validate(text: Json) -> None:
    resource = msgspec.json.decode(text)
    kind = resource["resourceType"]
    if kind == "Bundle":  # its resources are validated one by one, so that each failure has its own line
        for entry in resource.get("entry") or ():
            entry.pop("resource", None)
    try:
        model = get_fhir_model_class(kind)
    except (KeyError, ValueError):
        raise Unreadable(f"is a {kind}, which R4B does not have") from None
    try:
        model.model_validate(resource)
    except ValidationError as error:
        # pydantic's own messages quote the values.
        faults = [f"{_path(kind, fault['loc'])}: {fault['type']}" for fault in error.errors()]
        raise Unreadable(f"is not valid R4B ({'; '.join(faults[:_SHOWN])})") from None
    except (KeyError, ValueError, TypeError, AttributeError):  # what it raises for a bad contained resource
        raise Unreadable(f"is not valid R4B ({kind})") from None


def _path(kind: str, location: tuple[int | str, ...]) -> str:
    return ".".join([kind, *(str(step) if _ELEMENT.fullmatch(str(step)) else "?" for step in location)])
