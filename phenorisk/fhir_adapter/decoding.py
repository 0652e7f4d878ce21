"""From JSON to a resource."""

import re

import msgspec

from phenorisk.fhir_adapter.problems import Unreadable
from phenorisk.fhir_adapter.resources import KNOWN_TYPES, Known, Unread

Json = bytes | msgspec.Raw

decode_known = msgspec.json.Decoder(Known).decode
_unread = msgspec.json.Decoder(Unread).decode
_MISSPELT = {name.lower() for name in KNOWN_TYPES}
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{2,50}")


def decode(text: Json) -> Known | Unread:
    try:
        known: Known = decode_known(text)
    except msgspec.ValidationError:
        other = _unread(text)
        if other.resource_type in KNOWN_TYPES:
            raise
        if other.resource_type is None:
            if other.entry or other.subject:
                raise Unreadable("has no resourceType") from None
        elif other.resource_type.lower() in _MISSPELT or not _TYPE_NAME.fullmatch(other.resource_type):
            raise Unreadable("has a resourceType that is not the name of one") from None
        return other
    return known


def complaint(error: Exception) -> str:
    """msgspec names types and paths but no values, as long as no element is declared with fixed values."""
    match error:
        case Unreadable():
            return str(error)
        case RecursionError():
            return "is nested too deeply"
        case msgspec.ValidationError():
            return f"is not FHIR as of DSTU2 to R5 ({error})"
    return "is cut short" if "truncated" in str(error) else "is not valid JSON in UTF-8"


FAILURES = (Unreadable, RecursionError, UnicodeError, msgspec.DecodeError)
