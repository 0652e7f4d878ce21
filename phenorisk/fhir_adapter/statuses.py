"""Resources that say that something did not happen. One with no status at all is kept."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from phenorisk.fhir_adapter import resources as r

LEFT_OUT = frozenset(
    (
        *("entered-in-error", "refuted", "not-done", "cancelled", "not-taken", "declined"),
        # Not yet.
        *("planned", "preparation", "draft"),
    )
)
_NOT_YET_CARE = ("preauthorization", "predetermination", "proposed", "exploratory")
_status = msgspec.json.Decoder(r.Concept | str | None).decode


@lru_cache(2**8)
def _verification(status: bytes) -> str | None:
    found = _status(status or b"null")
    if isinstance(found, r.Concept):
        codes = [
            *(coding.code for coding in found.coding or ()),
            (found.text or "").lower().replace(" ", "-"),
        ]
    else:
        codes = [found]  # before R4
    return next((code for code in codes if code in LEFT_OUT), None)


def _statement(statement: r.MedicationStatement) -> str | None:
    adherence = (statement.adherence and statement.adherence.code) or r.Concept()
    not_taking = any(coding.code == "not-taking" for coding in adherence.coding or ())
    return "not-taken" if not_taking or statement.taken == "n" or statement.was_not_taken else None


def _claim(claim: r.Claim) -> str | None:
    return claim.use if claim.use in _NOT_YET_CARE else None


# What says so besides `status`. Before R4 that was mostly an element of its own.
DENIAL: dict[type, Callable[[Any], str | None]] = {
    r.Condition: lambda condition: _verification(bytes(condition.verification_status)),
    r.Procedure: lambda procedure: "not-done" if procedure.not_done or procedure.not_performed else None,
    r.MedicationRequest: lambda request: "doNotPerform" if request.do_not_perform else None,
    r.MedicationStatement: _statement,
    r.MedicationAdministration: lambda dose: "not-done" if dose.not_given or dose.was_not_given else None,
    r.MedicationDispense: lambda dispense: "not-done" if dispense.not_done else None,
    r.Claim: _claim,
    r.ExplanationOfBenefit: _claim,
}


def reason_left_out(resource: r.Resource) -> str | None:
    if resource.status in LEFT_OUT:
        return resource.status
    denial = DENIAL.get(type(resource))
    return denial(resource) if denial else None
