"""Whether a result is high or low: as the laboratory says, else by its normal range."""

from functools import lru_cache

import msgspec

from phenorisk.fhir_adapter.resources import Component, Concept, Element, Observation
from phenorisk.records.layout import Flag

_INTERPRETATIONS = dict.fromkeys(("L", "LL", "LU", "<"), Flag.LOW) | dict.fromkeys(
    ("H", "HH", "HU", ">"), Flag.HIGH
)


class _Quantity(Element):
    value: float | None = None
    comparator: str | None = None
    unit: str | None = None
    code: str | None = None


class _Range(Element):
    low: _Quantity | None = None
    high: _Quantity | None = None
    type: Concept | None = None


_concepts = msgspec.json.Decoder(list[Concept] | Concept | None).decode
# Not strict, since some servers quote their numbers.
_quantity = msgspec.json.Decoder(_Quantity | None, strict=False).decode
_ranges = msgspec.json.Decoder(list[_Range] | None, strict=False).decode


def flag(result: Observation | Component) -> Flag:
    if result.interpretation and (stated := _stated(bytes(result.interpretation))):
        return stated
    if not (result.reference_range and result.value_quantity):
        return Flag.NONE
    normal, quantity = _normal_range(bytes(result.reference_range)), _quantity(result.value_quantity)
    if not normal or not quantity or quantity.value is None:
        return Flag.NONE
    low, high = _bound(normal.low, quantity), _bound(normal.high, quantity)
    if low is not None and high is not None and low >= high:  # some systems write 0 to 0 for no range
        return Flag.NONE
    beyond = (quantity.comparator or "")[:1]
    if low is not None and quantity.value < low and beyond != ">":
        return Flag.LOW
    return Flag.HIGH if high is not None and quantity.value > high and beyond != "<" else Flag.NONE


def _bound(bound: _Quantity | None, quantity: _Quantity) -> float | None:
    if not bound:
        return None
    ours, theirs = (
        (bound.code, quantity.code) if bound.code and quantity.code else (bound.unit, quantity.unit)
    )
    return None if ours and theirs and ours != theirs else bound.value


@lru_cache(2**10)
def _stated(interpretation: bytes) -> Flag | None:
    found = _concepts(interpretation) or []
    codes = (
        c.code for concept in (found if isinstance(found, list) else [found]) for c in concept.coding or ()
    )
    return next((_INTERPRETATIONS[code] for code in codes if code in _INTERPRETATIONS), None)


@lru_cache(2**14)
def _normal_range(ranges: bytes) -> _Range | None:
    """Among several, say by age, we cannot tell which applies."""
    normal = [
        one
        for one in _ranges(ranges) or ()
        if not one.type or any(coding.code == "normal" for coding in one.type.coding or ())
    ]
    return normal[0] if len(normal) == 1 else None
