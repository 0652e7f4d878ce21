"""What each kind of resource says happened, and on which day."""

from collections.abc import Callable
from typing import Any

import msgspec

from phenorisk.fhir_adapter import resources as r
from phenorisk.fhir_adapter.codings import Codebook, is_standard
from phenorisk.fhir_adapter.dates import DATE_LENGTH, end_of, last_day, start_of
from phenorisk.fhir_adapter.flags import flag
from phenorisk.fhir_adapter.place import Place
from phenorisk.fhir_adapter.references import NO_NAME
from phenorisk.fhir_adapter.rows import ENCOUNTER, EVENT, MEDICATION, UNCLEAR_CLAIM_LINE, pack_fact
from phenorisk.fhir_adapter.statuses import reason_left_out
from phenorisk.records.layout import UNDATED, SourceCode
from phenorisk.vocabularies.codes import Domain

Facts = list[bytes]
Drug = tuple[int, int]
"""A code, and the name of the Medication that has a better one."""

MAX_MIXTURE_DEPTH = 3
_DIAGNOSIS, _DRUG, _LAB, _PROCEDURE = Domain.DIAGNOSIS, Domain.DRUG, Domain.LAB, Domain.PROCEDURE
# SNOMED's absent, known absent, no and negative.
_ABSENT = ("2667000", "410516002", "373067005", "260385009")
_reference = msgspec.json.Decoder(r.Reference | None).decode
_concept = msgspec.json.Decoder(r.Concept | None).decode


def _event(resource: r.Clinical, place: Place, code: int, when: str | None, high_or_low: int = 0) -> bytes:
    day = last_day(when)
    encounter = NO_NAME
    if day == UNDATED:
        day, encounter = _by_encounter(resource, place, UNDATED)
    return pack_fact(EVENT, high_or_low, day, code, encounter, NO_NAME)


def _by_encounter(resource: r.Clinical, place: Place, otherwise: int) -> tuple[int, int]:
    """The day, and the name of an Encounter whose end replaces it if that is found."""
    reference = _reference(resource.encounter or resource.context or b"null")
    if isinstance(inside := place.contained(resource, reference), r.Encounter):
        end = last_day(end_of(inside.period or inside.actual_period))
        return (otherwise if end == UNDATED else end), NO_NAME
    return otherwise, place.name_of(reference, "Encounter")


def _encounter(encounter: r.Encounter, place: Place, book: Codebook) -> Facts:
    period = encounter.period or encounter.actual_period
    start, end = last_day(start_of(period)), last_day(end_of(period))
    visit = pack_fact(EVENT, 0, start, book.placeholder("Encounter", Domain.VISIT, "visit"), NO_NAME, NO_NAME)
    facts, end = [visit], max(start, end)
    if end != UNDATED:
        facts += [pack_fact(ENCOUNTER, 0, end, 0, name, NO_NAME) for name in place.names(encounter)]
    for inside in place.all_contained(encounter) if encounter.contained else ():
        if isinstance(inside, r.Condition) and not reason_left_out(inside):
            inside.recorded_date = _recorded(inside) or end_of(period)
            facts += _condition(inside, place, book)
    return facts


def _recorded(condition: r.Condition) -> str | None:
    return condition.recorded_date or condition.asserted_date or condition.date_recorded


def _condition(condition: r.Condition, place: Place, book: Codebook) -> Facts:
    """An onset can be entered years later, and would leak into a window, so it comes last."""
    day = last_day(condition.recorded_date or _recorded(condition))
    encounter = NO_NAME
    if day == UNDATED:
        onset = last_day(condition.onset_date_time or start_of(condition.onset_period))
        day, encounter = _by_encounter(condition, place, onset)
    code = book.number(bytes(condition.code), "Condition", _DIAGNOSIS)
    return [pack_fact(EVENT, 0, day, code, encounter, NO_NAME)]


def _result_date(result: r.Result) -> str | None:
    return (
        result.effective_date_time
        or result.effective_instant
        or start_of(result.effective_period)
        or (min(result.effective_timing.event or [""]) if result.effective_timing else None)
        or result.issued
    )


def _observation(observation: r.Observation, place: Place, book: Codebook) -> Facts:
    when = observation.effective_date_time or _result_date(observation)
    parts: tuple[r.Observation | r.Component, ...] = (observation, *(observation.component or ()))
    facts = []
    for part in parts:
        code = book.number(bytes(part.code), "Observation", _LAB)
        if not part.value_quantity and _denies_a_finding(part, book, code):
            code = book.placeholder("Observation", Domain.OBSERVATION, "finding is absent")
        facts.append(_event(observation, place, code, when, flag(part)))
    return facts


def _denies_a_finding(observation: r.Observation | r.Component, book: Codebook, code: int) -> bool:
    """A negative test was still done, but a disease with the value "absent" is not that disease."""
    recorded = book.codes[code]
    if not (recorded.domain is _DIAGNOSIS or _is_snomed(recorded)):
        return False
    value = _concept(observation.value_codeable_concept or b"null") or r.Concept()
    return observation.value_boolean is False or any(coding.code in _ABSENT for coding in value.coding or ())


def _report(report: r.DiagnosticReport, place: Place, book: Codebook) -> Facts:
    when = _result_date(report)
    facts = [_event(report, place, book.number(bytes(report.code), "DiagnosticReport", _LAB), when)]
    for result in place.all_contained(report):
        if isinstance(result, r.Observation) and not reason_left_out(result):
            result.issued = result.issued or when
            facts += _observation(result, place, book)
    return facts


def _procedure(procedure: r.Procedure, place: Place, book: Codebook) -> Facts:
    when = (
        procedure.performed_date_time
        or procedure.occurrence_date_time
        or start_of(procedure.performed_period or procedure.occurrence_period)
    )
    return [_event(procedure, place, book.number(bytes(procedure.code), "Procedure", _PROCEDURE), when)]


def _drug_use(use: r.DrugUse, place: Place, book: Codebook, when: str | None) -> Facts:
    day, encounter = last_day(when), NO_NAME
    if day == UNDATED:
        day, encounter = _by_encounter(use, place, UNDATED)
    concept, reference = _either(use.medication_codeable_concept, use.medication_reference, use.medication)
    return [
        pack_fact(EVENT, 0, day, code, encounter, medication)
        for code, medication in _drugs(concept, reference, use, place, book, MAX_MIXTURE_DEPTH)
    ]


def _either(
    concept: msgspec.Raw, reference: r.Reference | None, both: r.CodeableReference | None
) -> tuple[msgspec.Raw, r.Reference | None]:
    if not both:
        return concept, reference
    return both.concept, r.Reference(both.reference) if isinstance(both.reference, str) else both.reference


def _drugs(
    concept: msgspec.Raw,
    reference: r.Reference | None,
    holder: r.Resource,
    place: Place,
    book: Codebook,
    depth: int,
) -> list[Drug]:
    table = type(holder).__name__
    if concept or not reference:
        code = book.number(bytes(concept), table, _DRUG)
        if not reference or is_standard(book.codes[code]):
            return [(code, NO_NAME)]
    else:
        code = book.placeholder(table, _DRUG, "Medication not found")
    if depth and isinstance(inside := place.contained(holder, reference), r.Medication):
        return _contents(inside, holder, place, book, depth - 1)
    return [(code, place.name_of(reference, "Medication"))]


def _contents(
    medication: r.Medication, holder: r.Resource, place: Place, book: Codebook, depth: int
) -> list[Drug]:
    """The product's own code if it is a standard one, else its active ingredients."""
    code = book.number(bytes(medication.code), "Medication", _DRUG)
    if is_standard(book.codes[code]):
        return [(code, NO_NAME)]
    items = (
        _either(part.item_codeable_concept, part.item_reference, part.item)
        for part in medication.ingredient or ()
        if part.is_active is not False
    )
    ingredients = [drug for item in items for drug in _drugs(*item, holder, place, book, depth)]
    return ingredients or [(code, NO_NAME)]


def medication_facts(medication: r.Medication, place: Place, book: Codebook) -> Facts:
    drugs = _contents(medication, medication, place, book, MAX_MIXTURE_DEPTH)
    return [pack_fact(MEDICATION, 0, UNDATED, code, NO_NAME, onward) for code, onward in drugs]


def _request(request: r.MedicationRequest, place: Place, book: Codebook) -> Facts:
    return _drug_use(request, place, book, request.authored_on or request.date_written)


def _statement(statement: r.MedicationStatement, place: Place, book: Codebook) -> Facts:
    """Like an onset, the time of taking can be reported years later."""
    when = statement.date_asserted or statement.effective_date_time or start_of(statement.effective_period)
    return _drug_use(statement, place, book, when)


def _administration(dose: r.MedicationAdministration, place: Place, book: Codebook) -> Facts:
    when = (
        dose.effective_date_time
        or dose.effective_time_date_time
        or dose.occurence_date_time
        or dose.occurrence_date_time
        or start_of(
            dose.effective_period
            or dose.effective_time_period
            or dose.occurence_period
            or dose.occurrence_period
        )
    )
    return _drug_use(dose, place, book, when)


def _dispense(dispense: r.MedicationDispense, place: Place, book: Codebook) -> Facts:
    return _drug_use(dispense, place, book, dispense.when_handed_over or dispense.when_prepared)


def _claim(claim: r.Claim, place: Place, book: Codebook) -> Facts:
    table, billed = type(claim).__name__, _billed(claim)
    lines = [
        (line.diagnosis_codeable_concept or line.diagnosis, line.diagnosis_reference, billed, _DIAGNOSIS)
        for line in claim.diagnosis or ()
    ] + [
        (line.procedure_codeable_concept, line.procedure_reference, line.date or billed, _PROCEDURE)
        for line in claim.procedure or ()
    ]
    facts = []
    for concept, reference, when, domain in lines:
        if concept := concept or _contained_code(claim, place, reference):
            code = book.number(bytes(concept), table, domain)
            facts.append(pack_fact(EVENT, 0, last_day(when), code, NO_NAME, NO_NAME))
    for item in claim.item or ():
        if concept := item.product_or_service or item.service:
            code = book.number(bytes(concept), table, _PROCEDURE)
            # In SNOMED an item may as well be a visit or a disease, which other resources record as such.
            kind = UNCLEAR_CLAIM_LINE if _is_snomed(book.codes[code]) else EVENT
            facts.append(pack_fact(kind, 0, last_day(_served(item) or billed), code, NO_NAME, NO_NAME))
    return facts


def _served(item: r.ClaimItem) -> str:
    return item.serviced_date or item.service_date or start_of(item.serviced_period) or ""


def _billed(claim: r.Claim) -> str | None:
    """Diagnoses are coded at discharge, so they take the end of the billed period."""
    period, created = claim.billable_period or r.Period(), claim.created
    last_item = max(map(_served, claim.item or ()), default="")
    # Some payers bill a year ahead. A claim that has items after its `created` was opened, not coded, then.
    if period.end and created and max(period.start or "", last_item)[:DATE_LENGTH] <= created < period.end:
        return created
    return period.end or max(period.start or "", last_item) or created


def _is_snomed(code: SourceCode) -> bool:
    return bool(code.codings) and code.codings[0].vocabulary == "SNOMED"


def _contained_code(claim: r.Claim, place: Place, reference: r.Reference | None) -> msgspec.Raw:
    """A Condition or Procedure outside the claim is read in its own right."""
    inside = place.contained(claim, reference)
    if isinstance(inside, r.Condition | r.Procedure) and not reason_left_out(inside):
        return inside.code
    return r.ABSENT


FACTS: dict[type, Callable[[Any, Place, Codebook], Facts]] = {
    r.Encounter: _encounter,
    r.Condition: _condition,
    r.Observation: _observation,
    r.DiagnosticReport: _report,
    r.Procedure: _procedure,
    r.MedicationRequest: _request,
    r.MedicationOrder: _request,
    r.MedicationStatement: _statement,
    r.MedicationAdministration: _administration,
    r.MedicationDispense: _dispense,
    r.Claim: _claim,
    r.ExplanationOfBenefit: _claim,
}
