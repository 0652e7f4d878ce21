"""The elements that we read, under their R4 names and under those of DSTU2, STU3 and R5.

An element is `Raw` where its text repeats from one resource to the next, so that it is interpreted once,
or where it is seldom needed.
"""

from typing import get_args

from msgspec import Raw, Struct

ABSENT = Raw()
# A server that stops early may call that a mere warning.
_CUT_SHORT = ("incomplete", "too-costly", "timeout")


class Element(Struct, rename="camel", gc=False):
    pass


class Coding(Element):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class Concept(Coding):
    """A CodeableConcept, or the bare Coding that DSTU2 has in claims."""

    coding: list[Coding] | None = None
    text: str | None = None


class Identifier(Element):
    system: str | None = None
    value: str | None = None


class Reference(Element):
    reference: str | None = None
    identifier: Identifier | None = None


class CodeableReference(Element):
    """R5's. In DSTU2 the same elements hold a plain Reference."""

    concept: Raw = ABSENT
    reference: Reference | str | None = None


class Period(Element):
    start: str | None = None
    end: str | None = None


class Timing(Element):
    event: list[str] | None = None


class Meta(Element):
    version_id: str | None = None
    last_updated: str | None = None


class Resource(Element, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None
    status: str | None = None
    contained: list[Raw] | None = None


class Extension(Element):
    url: str | None = None
    extension: list["Extension"] | None = None
    value_coding: Coding | None = None
    value_code: str | None = None


class PatientLink(Element):
    other: Reference | None = None
    type: str | None = None


class Patient(Resource):
    identifier: list[Identifier] | None = None
    extension: list[Extension] | None = None
    gender: str | None = None
    birth_date: str | None = None
    deceased_boolean: bool | None = None
    deceased_date_time: str | None = None
    link: list[PatientLink] | None = None


class Ingredient(Element):
    item_codeable_concept: Raw = ABSENT
    item_reference: Reference | None = None
    item: CodeableReference | None = None
    is_active: bool | None = None


class Medication(Resource):
    identifier: list[Identifier] | None = None
    code: Raw = ABSENT
    ingredient: list[Ingredient] | None = None


class Clinical(Resource):
    subject: Reference | None = None
    patient: Reference | None = None
    encounter: Raw = ABSENT
    context: Raw = ABSENT


class Encounter(Clinical):
    identifier: list[Identifier] | None = None
    period: Period | None = None
    actual_period: Period | None = None


class Condition(Clinical):
    verification_status: Raw = ABSENT
    code: Raw = ABSENT
    onset_date_time: str | None = None
    onset_period: Period | None = None
    recorded_date: str | None = None
    asserted_date: str | None = None
    date_recorded: str | None = None


class Component(Element):
    code: Raw = ABSENT
    value_quantity: Raw = ABSENT
    value_boolean: bool | None = None
    value_codeable_concept: Raw = ABSENT
    interpretation: Raw = ABSENT
    reference_range: Raw = ABSENT


class Result(Clinical):
    code: Raw = ABSENT
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    issued: str | None = None


class Observation(Result):
    value_quantity: Raw = ABSENT
    value_boolean: bool | None = None
    value_codeable_concept: Raw = ABSENT
    interpretation: Raw = ABSENT
    reference_range: Raw = ABSENT
    component: list[Component] | None = None


class DiagnosticReport(Result):
    pass


class Procedure(Clinical):
    code: Raw = ABSENT
    performed_date_time: str | None = None
    performed_period: Period | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None
    not_done: bool | None = None
    not_performed: bool | None = None


class DrugUse(Clinical):
    medication_codeable_concept: Raw = ABSENT
    medication_reference: Reference | None = None
    medication: CodeableReference | None = None


class MedicationRequest(DrugUse):
    authored_on: str | None = None
    date_written: str | None = None
    do_not_perform: bool | None = None


class MedicationOrder(MedicationRequest):
    """DSTU2's name for it."""


class Adherence(Element):
    code: Concept | None = None


class MedicationStatement(DrugUse):
    effective_date_time: str | None = None
    effective_period: Period | None = None
    date_asserted: str | None = None
    taken: str | None = None
    was_not_taken: bool | None = None
    adherence: Adherence | None = None


class MedicationAdministration(DrugUse):
    effective_date_time: str | None = None
    effective_period: Period | None = None
    effective_time_date_time: str | None = None
    effective_time_period: Period | None = None
    # R5 spells it so, and R6 corrects it.
    occurence_date_time: str | None = None
    occurence_period: Period | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None
    not_given: bool | None = None
    was_not_given: bool | None = None


class MedicationDispense(DrugUse):
    when_handed_over: str | None = None
    when_prepared: str | None = None
    not_done: bool | None = None


class ClaimDiagnosis(Element):
    diagnosis_codeable_concept: Raw = ABSENT
    diagnosis_reference: Reference | None = None
    diagnosis: Raw = ABSENT


class ClaimProcedure(Element):
    date: str | None = None
    procedure_codeable_concept: Raw = ABSENT
    procedure_reference: Reference | None = None


class ClaimItem(Element):
    product_or_service: Raw = ABSENT
    service: Raw = ABSENT
    serviced_date: str | None = None
    service_date: str | None = None
    serviced_period: Period | None = None


class Claim(Clinical):
    use: str | None = None
    billable_period: Period | None = None
    created: str | None = None
    diagnosis: list[ClaimDiagnosis] | None = None
    procedure: list[ClaimProcedure] | None = None
    item: list[ClaimItem] | None = None


class ExplanationOfBenefit(Claim):
    pass


class Request(Element):
    method: str | None = None
    url: str | None = None


class Response(Element):
    status: str | None = None
    last_modified: str | None = None


class Entry(Element):
    full_url: str | None = None
    resource: Raw = ABSENT
    request: Request | None = None
    response: Response | None = None
    content: Raw = ABSENT
    """Where DSTU1 has the resource."""


class Link(Element):
    relation: str | None = None
    url: str | None = None


class Bundle(Resource):
    link: list[Link] | None = None
    entry: list[Entry] | None = None


class Issue(Element):
    severity: str | None = None
    code: str | None = None


class OperationOutcome(Resource):
    issue: list[Issue] | None = None

    @property
    def failed(self) -> bool:
        return any(one.severity in ("error", "fatal") or one.code in _CUT_SHORT for one in self.issue or ())


class Unread(Element):
    """Any other JSON object. A CDS Hooks request has its resources under `prefetch`."""

    resource_type: str | None = None
    prefetch: dict[str, Raw] | None = None
    # These show that it was meant to be a resource.
    entry: Raw = ABSENT
    subject: Raw = ABSENT
    # These are a Bulk Data manifest's.
    transaction_time: Raw = ABSENT
    output: Raw = ABSENT


class ListedFile(Element):
    url: str
    type: str | None = None
    count: int | None = None


class Manifest(Element):
    output: list[ListedFile] | None = None
    requires_access_token: bool = False
    transaction_time: str | None = None
    deleted: list[ListedFile] | None = None
    error: list[ListedFile] | None = None
    outcome: list[ListedFile] | None = None
    link: list[Link] | None = None


Record = (
    Patient
    | Encounter
    | Condition
    | Observation
    | DiagnosticReport
    | Procedure
    | Medication
    | MedicationRequest
    | MedicationStatement
    | MedicationAdministration
    | MedicationDispense
    | Claim
    | ExplanationOfBenefit
)
Known = Record | MedicationOrder | Bundle | OperationOutcome
RECORD_TYPES = tuple(kind.__name__ for kind in get_args(Record))
KNOWN_TYPES = {kind.__name__: kind for kind in get_args(Known)}
