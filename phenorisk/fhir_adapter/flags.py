"""Whether a result is high or low: as the laboratory says, else by its normal range."""

from functools import lru_cache
from math import inf

import msgspec

from phenorisk.fhir_adapter.resources import Component, Concept, Element, Observation
from phenorisk.records.layout import Flag

_NONE, _LOW, _HIGH = Flag.NONE, Flag.LOW, Flag.HIGH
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
    quantity = _quantity(result.value_quantity) if result.reference_range and result.value_quantity else None
    if not quantity or quantity.value is None:
        return _NONE
    low, high = _normal_range(bytes(result.reference_range), quantity.unit, quantity.code)
    if quantity.value < low and quantity.comparator not in (">", ">="):
        return _LOW
    return _HIGH if quantity.value > high and quantity.comparator not in ("<", "<=") else _NONE


@lru_cache(2**10)
def _stated(interpretation: bytes) -> Flag | None:
    found = _concepts(interpretation) or []
    codes = (
        c.code for concept in (found if isinstance(found, list) else [found]) for c in concept.coding or ()
    )
    return next((_INTERPRETATIONS[code] for code in codes if code in _INTERPRETATIONS), None)


@lru_cache(2**14)
def _normal_range(ranges: bytes, unit: str | None, code: str | None) -> tuple[float, float]:
    normal = [
        one
        for one in _ranges(ranges) or ()
        if not one.type or any(coding.code == "normal" for coding in one.type.coding or ())
    ]
    if len(normal) != 1:  # among several, say by age, we cannot tell which applies
        return -inf, inf
    low, high = _bound(normal[0].low, unit, code, -inf), _bound(normal[0].high, unit, code, inf)
    return (low, high) if low < high else (-inf, inf)  # some systems write 0 to 0 for no range


def _bound(bound: _Quantity | None, unit: str | None, code: str | None, otherwise: float) -> float:
    if not bound or bound.value is None:
        return otherwise
    stated, measured = (bound.code, code) if bound.code and code else (bound.unit, unit)
    return otherwise if stated and measured and stated != measured else bound.value
