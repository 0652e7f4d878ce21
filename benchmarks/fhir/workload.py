"""Synthetic US Core resources of the size and mix that an EHR exports, as NDJSON or as bundles."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, timedelta
from itertools import accumulate
from pathlib import Path
from string import Template
from typing import Any

THO = "http://terminology.hl7.org/CodeSystem/"
US_CORE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
DISTINCT_CODES = 5000
VISITS_PER_PATIENT = 30
# For each visit.
MIX = {"Observation": 7, "Condition": 2, "MedicationRequest": 1, "Procedure": 1, "DiagnosticReport": 1}


def _concept(system: str, code: str, display: str) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def _quantity(value: object) -> dict[str, Any]:
    return {"value": value, "unit": "mg/dL", "system": "http://unitsofmeasure.org", "code": "mg/dL"}


_WHOSE = {"subject": {"reference": "Patient/$patient", "display": "Synthetic patient"}}
_WHERE = _WHOSE | {"encounter": {"reference": "Encounter/$visit"}}
_CLINICIAN = {
    "reference": "Practitioner/5b1f7c52-0d3a-4c49-9a57-2f6e8d1b3a70",
    "display": "Synthetic clinician",
}
_LAB = _concept("http://loinc.org", "1$code-5", "Analyte $code [Mass/volume] in Serum or Plasma")
_BODIES: dict[str, dict[str, Any]] = {
    "Patient": {
        "identifier": [{"system": "https://ehr.example.org/mrn", "value": "$id"}],
        "name": [{"use": "official", "family": "Synthetic", "given": ["Patient"]}],
        "gender": "female",
        "birthDate": "1950-06-15",
        "address": [{"line": ["1 Example Street"], "city": "Example", "postalCode": "00000"}],
    },
    "Encounter": _WHOSE
    | {
        "identifier": [{"use": "official", "system": "https://ehr.example.org/visit", "value": "$id"}],
        "status": "finished",
        "class": {"system": f"{THO}v3-ActCode", "code": "AMB"},
        "type": [_concept("http://snomed.info/sct", "185349003", "Encounter for check up")],
        "participant": [
            {
                "type": [_concept(f"{THO}v3-ParticipationType", "PPRF", "primary performer")],
                "period": {"start": "$when", "end": "$when"},
                "individual": _CLINICIAN,
            }
        ],
        "period": {"start": "$when", "end": "$when"},
        "serviceProvider": {"reference": "Organization/main", "display": "Example Medical Centre"},
    },
    "Observation": _WHERE
    | {
        "status": "final",
        "category": [_concept(f"{THO}observation-category", "laboratory", "Laboratory")],
        "code": _LAB,
        "effectiveDateTime": "$when",
        "issued": "$when",
        "valueQuantity": _quantity("<value>"),
        "referenceRange": [{"low": _quantity(20), "high": _quantity(80)}],
    },
    # With no recordedDate, so that each has to be joined to its Encounter.
    "Condition": _WHERE
    | {
        "clinicalStatus": _concept(f"{THO}condition-clinical", "active", "Active"),
        "verificationStatus": _concept(f"{THO}condition-ver-status", "confirmed", "Confirmed"),
        "category": [_concept(f"{THO}condition-category", "encounter-diagnosis", "Encounter Diagnosis")],
        "code": {
            "coding": [
                {"system": "http://snomed.info/sct", "code": "4${code}006", "display": "Disorder $code"},
                {
                    "system": "http://hl7.org/fhir/sid/icd-10-cm",
                    "code": "M$code",
                    "display": "Disorder $code",
                },
            ],
            "text": "Disorder $code",
        },
        "onsetDateTime": "$when",
    },
    "MedicationRequest": _WHERE
    | {
        "status": "active",
        "intent": "order",
        "medicationCodeableConcept": _concept(
            "http://www.nlm.nih.gov/research/umls/rxnorm", "31$code", "Drug $code 10 MG Oral Tablet"
        ),
        "authoredOn": "$when",
        "requester": _CLINICIAN,
        "dosageInstruction": [
            {"text": "Once a day", "timing": {"repeat": {"frequency": 1, "period": 1, "periodUnit": "d"}}}
        ],
    },
    "Procedure": _WHERE
    | {
        "status": "completed",
        "code": _concept("http://www.ama-assn.org/go/cpt", "9$code", "Procedure $code"),
        "performedPeriod": {"start": "$when", "end": "$when"},
        "performer": [{"actor": _CLINICIAN}],
    },
    "DiagnosticReport": _WHERE
    | {
        "status": "final",
        "category": [_concept(f"{THO}v2-0074", "LAB", "Laboratory")],
        "code": _LAB,
        "effectiveDateTime": "$when",
        "issued": "$when",
        "result": [{"reference": "Observation/$id", "display": "Analyte $code"}] * 3,
    },
}


def _format(kind: str) -> str:
    meta = {"versionId": "1", "lastUpdated": "$when", "profile": [f"{US_CORE}{kind.lower()}"]}
    text = json.dumps(
        {"resourceType": kind, "id": "$id", "meta": meta} | _BODIES[kind], separators=(",", ":")
    )
    names = {name: f"%({name})s" for name in ("id", "patient", "visit", "when", "code")}
    return Template(text).substitute(names).replace('"<value>"', "%(value).1f")


def patients(seed: int = 0) -> Iterator[list[tuple[str, str, str]]]:
    """Without end: for each, the type, id and JSON of every resource."""
    rng = random.Random(seed)
    formats = {kind: _format(kind) for kind in _BODIES}
    kinds = ["Encounter", *(kind for kind, count in MIX.items() for _ in range(count))]
    codes = [f"{number:04}" for number in range(DISTINCT_CODES)]
    zipf = list(accumulate(1 / rank for rank in range(1, DISTINCT_CODES + 1)))

    def new_id() -> str:
        return f"{rng.getrandbits(144):036x}"

    while True:
        patient = new_id()
        found = [("Patient", patient, formats["Patient"] % {"id": patient, "when": "2025-01-01T00:00:00Z"})]
        for _ in range(VISITS_PER_PATIENT):
            day, visit = str(date(2010, 1, 1) + timedelta(rng.randrange(5400))), new_id()
            for kind, code in zip(kinds, rng.choices(codes, cum_weights=zipf, k=len(kinds)), strict=True):
                id_ = visit if kind == "Encounter" else new_id()
                when = f"{day}T09:30:00.{rng.getrandbits(19):06}-05:00"
                values = {"id": id_, "patient": patient, "visit": visit, "when": when, "code": code}
                found.append((kind, id_, formats[kind] % (values | {"value": rng.random() * 100})))
        yield found


def write_ndjson(folder: Path, size: int) -> int:
    """One file for each type, of `size` bytes in all. Gives the number of resources."""
    folder.mkdir()
    written = count = 0
    with ExitStack() as stack:
        files = {kind: stack.enter_context((folder / f"{kind}.ndjson").open("w")) for kind in _BODIES}
        for resources in patients():
            written += sum(files[kind].write(f"{text}\n") for kind, _, text in resources)
            count += len(resources)
            if written >= size:
                break
    return count


def bundle(resources: list[tuple[str, str, str]]) -> str:
    entries = (
        f'{{"fullUrl":"https://ehr.example.org/fhir/{k}/{id_}","resource":{text}}}'
        for k, id_, text in resources
    )
    return f'{{"resourceType":"Bundle","type":"collection","entry":[{",".join(entries)}]}}'


def write_bundles(folder: Path, size: int) -> int:
    folder.mkdir()
    written = count = 0
    for number, resources in enumerate(patients()):
        written += (folder / f"{number}.json").write_text(bundle(resources))
        count += len(resources)
        if written >= size:
            break
    return count
