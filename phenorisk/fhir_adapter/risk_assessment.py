"""A person's standing on a phenotype as an R4 RiskAssessment.

`probabilityDecimal` is a percentage and `relativeRisk` a ratio, so the score and percentiles are extensions.
These structs stand in for fhir.resources, which takes a hundred times as long; the tests hold them to it.
"""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from phenorisk.fhir_adapter.systems import PHECODE_SYSTEM
from phenorisk.results.assessments import Assessment, Published
from phenorisk.vocabularies import phecodes

PERSON_ID_SYSTEM = "urn:phenorisk:person-id"
DEFINITION_SYSTEM = "urn:phenorisk:definition"
METHOD_SYSTEM = "urn:phenorisk:method"
FHIR_ID = re.compile(r"(?!\.+$)[A-Za-z0-9\-.]{1,64}")
# By name: the type of value, and the meaning. A contribution has parts and no value.
EXTENSIONS = {
    "status": ("code", "scored, diagnosed, insufficient_history or inactive. Only scored has percentiles."),
    "score": ("decimal", "The sum of the weights of the features in the record. It is not a probability."),
    "percentile": ("decimal", "The share, 0 to 100, of the site's scored people with a lower score."),
    "adjusted-percentile": ("decimal", "The percentile among people of like sex, age and use of care."),
    "related-diagnosis": ("boolean", "Whether the record has a code in the phecode's exclusion range."),
    "verdict": ("code", "The scorecard's validation: validated, no_better, too_few_cases or not_validated."),
    "run": ("string", "The run that published the scorecard."),
    "unread-diagnoses": ("integer", "How many distinct diagnoses in the record could not be interpreted."),
    "contribution": (None, "A code in the record, and the amount that it adds to the score."),
}
_SYSTEMS = {
    "ICD10CM": "http://hl7.org/fhir/sid/icd-10-cm",
    "ICD10": "http://hl7.org/fhir/sid/icd-10",
    "ICD9CM": "http://hl7.org/fhir/sid/icd-9-cm",
    "ICD9Proc": "urn:oid:2.16.840.1.113883.6.104",
    "ICD10PCS": "http://www.cms.gov/Medicare/Coding/ICD10",
    "SNOMED": "http://snomed.info/sct",
    "RxNorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "NDC": "http://hl7.org/fhir/sid/ndc",
    "ATC": "http://www.whocc.no/atc",
    "LOINC": "http://loinc.org",
    "CPT4": "http://www.ama-assn.org/go/cpt",
    "HCPCS": "https://www.cms.gov/Medicare/Coding/HCPCSReleaseCodeSets",
    "Phecode": PHECODE_SYSTEM,
}
_UNREAD = "Some diagnoses in the record could not be interpreted, so the patient may already have this one."


def _encoded(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


class _Decimal(Struct, rename="camel", gc=False):
    url: Raw
    value_decimal: float


class _Nested(Struct, gc=False):
    url: Raw
    extension: tuple[Raw, _Decimal]


class _Prediction(Struct, rename="camel", omit_defaults=True, gc=False):
    outcome: Raw
    probability_decimal: float | None = None
    when_period: dict[str, date] | None = None


class RiskAssessment(
    Struct, tag_field="resourceType", tag=True, rename="camel", omit_defaults=True, gc=False
):
    extension: list[Raw | _Decimal | _Nested]
    status: str
    method: Raw
    subject: Raw
    occurrence_date_time: date
    prediction: tuple[_Prediction]
    id: str | None = None
    note: list[dict[str, str]] | None = None


@dataclass(frozen=True)
class _Constant:
    """What is the same for everyone on one published phenotype."""

    method: Raw
    outcome: Raw
    extensions: tuple[Raw, Raw]


def extension_url(base: str, name: str) -> str:
    return f"{base}/StructureDefinition/phenorisk-{name}"


def phenotype_system(phecode: str) -> str:
    return PHECODE_SYSTEM if phecode in phecodes.catalogue() else DEFINITION_SYSTEM


class Renderer:
    """Whatever many resources share is encoded once."""

    def __init__(self, base: str, identifier_system: str) -> None:
        self._base, self._identifier_system = base, identifier_system
        self._urls = {name: _encoded(extension_url(base, name)) for name in EXTENSIONS}
        self._constant = lru_cache(2**12)(self._constant_parts)
        self._simple = lru_cache(2**8, typed=True)(self._extension)
        self._subject = lru_cache(2**4)(self._reference)

    def resource(self, found: Assessment) -> RiskAssessment:
        constant, urls = self._constant(found.published), self._urls
        extensions: list[Raw | _Decimal | _Nested] = [
            self._simple("status", found.status),
            _Decimal(urls["score"], found.score),
            self._simple("related-diagnosis", found.related_diagnosis),
            *constant.extensions,
        ]
        if found.percentile is not None:
            extensions.append(_Decimal(urls["percentile"], found.percentile))
        if found.adjusted_percentile is not None:
            extensions.append(_Decimal(urls["adjusted-percentile"], found.adjusted_percentile))
        doubtful = found.unread_diagnoses and found.status != "diagnosed"
        if found.unread_diagnoses:
            extensions.append(self._simple("unread-diagnoses", found.unread_diagnoses))
        url = urls["contribution"]
        extensions += [
            _Nested(url, (_code_part(vocabulary, code, name), _Decimal(_AMOUNT, amount)))
            for vocabulary, code, name, amount in found.reasons
        ]
        return RiskAssessment(
            extensions,
            "preliminary" if doubtful else "final",
            constant.method,
            self._subject(found.source_id, found.person_id),
            found.index_date,
            (_prediction(constant.outcome, found),),
            found.id,
            [{"text": _UNREAD}] if doubtful else None,
        )

    def _extension(self, name: str, value: object) -> Raw:
        kind = EXTENSIONS[name][0] or ""
        return _encoded({"url": self._urls[name], f"value{kind.title()}": value})

    def _constant_parts(self, published: Published) -> _Constant:
        method = {"system": METHOD_SYSTEM, "version": published.scorecard_id, "code": published.method}
        outcome = _coding(phenotype_system(published.phecode), published.phecode, published.name)
        return _Constant(
            _encoded({"coding": [method]}),
            _encoded({"coding": [outcome]}),
            (self._extension("verdict", published.verdict), self._extension("run", published.run_id)),
        )

    def _reference(self, source_id: str | None, person_id: int | None) -> Raw:
        if not (source_id and source_id.strip()):
            return _encoded({"identifier": {"system": PERSON_ID_SYSTEM, "value": str(person_id)}})
        literal = {"reference": f"Patient/{source_id}"} if FHIR_ID.fullmatch(source_id) else {}
        if literal and person_id is None:  # A Bundle's Patient id, which need not be the site's identifier.
            return _encoded(literal)
        return _encoded(literal | {"identifier": {"system": self._identifier_system, "value": source_id}})


_AMOUNT = _encoded("amount")


def _coding(system: str, code: str, name: str | None) -> dict[str, str]:
    display = {"display": name} if name and name.strip() else {}
    return {"system": system, "code": " ".join(code.split()), **display}


@lru_cache(2**14)
def _code_part(vocabulary: str, code: str, name: str | None) -> Raw:
    system = _SYSTEMS.get(vocabulary) or f"urn:phenorisk:vocabulary:{quote(vocabulary, safe='')}"
    return _encoded({"url": "code", "valueCoding": _coding(system, code, name)})


def _prediction(outcome: Raw, found: Assessment) -> _Prediction:
    if found.probability is None:
        return _Prediction(outcome)
    days, start = found.published.horizon_days, found.index_date
    period = {"start": start, "end": start + timedelta(days - 1)} if days else None
    return _Prediction(outcome, 100 * found.probability, period)
