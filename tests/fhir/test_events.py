"""Codes, dates, statuses and flags, for each type of resource and each version of FHIR."""

from datetime import date

import pytest

from phenorisk.records.layout import Flag, Sex
from tests.fhir.samples import (
    DAY,
    UNDATED,
    about,
    coding,
    concept,
    condition,
    encounter,
    order,
    patient,
    read,
    resource,
    to,
)

METFORMIN, CREATININE, SPIROMETRY = concept("RxNorm:6809"), concept("LOINC:2160-0"), concept("CPT4:94010")
PERIOD = {"start": DAY, "end": "2020-04-01"}
DRUG = {"medicationCodeableConcept": METFORMIN}


@pytest.mark.parametrize(
    ("kind", "elements", "code"),
    [
        ("Observation", {"code": CREATININE, "effectivePeriod": PERIOD, "issued": "2021"}, "LOINC:2160-0"),
        ("Observation", {"code": CREATININE, "effectiveInstant": f"{DAY}T23:00:00-08:00"}, "LOINC:2160-0"),
        ("DiagnosticReport", {"code": CREATININE, "issued": f"{DAY}T00:00:00+13:00"}, "LOINC:2160-0"),
        ("Procedure", {"code": SPIROMETRY, "performedDateTime": DAY}, "CPT4:94010"),
        ("MedicationStatement", DRUG | {"dateAsserted": DAY, "effectiveDateTime": "2010"}, "RxNorm:6809"),
        ("MedicationAdministration", DRUG | {"effectivePeriod": PERIOD}, "RxNorm:6809"),
        ("MedicationDispense", DRUG | {"whenPrepared": DAY}, "RxNorm:6809"),
        # R5
        ("Procedure", {"code": SPIROMETRY, "occurrenceDateTime": DAY}, "CPT4:94010"),
        (
            "MedicationAdministration",
            {"medication": {"concept": METFORMIN}, "occurenceDateTime": DAY},
            "RxNorm:6809",
        ),
        # STU3
        (
            "Condition",
            {"code": concept("ICD10CM:I10"), "assertedDate": DAY, "verificationStatus": "confirmed"},
            "ICD10CM:I10",
        ),
        ("Claim", {"item": [{"service": SPIROMETRY, "servicedDate": DAY}]}, "CPT4:94010"),
        # DSTU2
        (
            "Condition",
            {"code": concept("ICD10CM:I10"), "dateRecorded": DAY, "onsetDateTime": "2001"},
            "ICD10CM:I10",
        ),
        ("MedicationOrder", DRUG | {"dateWritten": DAY}, "RxNorm:6809"),
        ("MedicationAdministration", DRUG | {"effectiveTimeDateTime": DAY}, "RxNorm:6809"),
        ("Claim", {"diagnosis": [{"diagnosis": coding("ICD10CM", "I10")}], "created": DAY}, "ICD10CM:I10"),
    ],
)
def test_each_type_gives_its_code_on_its_date(kind, elements, code):
    assert read(patient(), about(kind, **elements)).events == [("p", code, DAY)]


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"recordedDate": "2019"}, "2019-12-31"),
        ({"recordedDate": "2020-02"}, "2020-02-29"),
        ({"encounter": to("Encounter/e"), "onsetDateTime": "2001"}, DAY),
        ({"recordedDate": None, "encounter": to("Encounter/e"), "onsetDateTime": "2001"}, "2019-01-05"),
        ({"recordedDate": None, "context": to("Encounter?identifier=urn:visit|7")}, "2019-01-05"),
        (
            {"recordedDate": None, "encounter": to("#v"), "contained": [encounter("v", end="2019-02-02")]},
            "2019-02-02",
        ),
        ({"recordedDate": None, "encounter": to("Encounter/gone"), "onsetPeriod": PERIOD}, DAY),
        ({"recordedDate": None, "encounter": to("Encounter/of-another")}, UNDATED),
        ({"recordedDate": "9999-12-31"}, UNDATED),
    ],
)
def test_a_condition_is_dated_by_record_then_encounter_then_onset(elements, expected):
    ours = encounter(identifier=[{"system": "urn:visit", "value": "7"}])
    theirs = encounter("of-another", subject=to("Patient/q"))
    found = read(patient(), patient("q"), ours, theirs, condition(**elements))
    assert found.codes_and_dates == [("ICD10CM:I10", expected)]


@pytest.mark.parametrize(
    ("left_out", "reason"),
    [
        (condition(verificationStatus=concept(":refuted")), "refuted"),
        (condition(verificationStatus=concept(":entered-in-error")), "entered-in-error"),
        (condition(verificationStatus="refuted"), "refuted"),
        (order(status="cancelled", **DRUG), "cancelled"),
        (order(doNotPerform=True, **DRUG), "doNotPerform"),
        (about("Procedure", status="not-done", code=SPIROMETRY, performedDateTime=DAY), "not-done"),
        (about("Procedure", notDone=True, code=SPIROMETRY, performedDateTime=DAY), "not-done"),
        (about("MedicationStatement", status="not-taken", dateAsserted=DAY, **DRUG), "not-taken"),
        (about("MedicationStatement", taken="n", dateAsserted=DAY, **DRUG), "not-taken"),
        (
            about(
                "MedicationStatement", adherence={"code": concept(":not-taking")}, dateAsserted=DAY, **DRUG
            ),
            "not-taken",
        ),
        (about("MedicationAdministration", notGiven=True, effectiveDateTime=DAY, **DRUG), "not-done"),
        (
            about("Claim", use="preauthorization", created=DAY, item=[{"productOrService": SPIROMETRY}]),
            "preauthorization",
        ),
        (encounter(status="planned"), "planned"),
    ],
)
def test_what_did_not_happen_is_left_out_and_counted(left_out, reason):
    found = read(patient(), left_out)
    assert found.events == found.periods == []
    assert found.notes[left_out["resourceType"], f"left out: {reason}"] == 1


@pytest.mark.parametrize(
    ("system", "text", "code"),
    [
        ("urn:oid:2.16.840.1.113883.6.90", "n1831 ", "ICD10CM:N18.31"),
        ("2.16.840.1.113883.6.103", "E850", "ICD9CM:E850"),
        ("http: //snomed.info/sct", "185086009", "SNOMED:185086009"),
        ("https://snomed.info/sct/731000124108", "38341003", "SNOMED:38341003"),
        ("http://hl7.org/fhir/sid/icd-10", "E1122", "ICD10CM:E11.22"),
        ("http://hl7.org/fhir/sid/icd-10", "N183", "ICD10:N18.3"),
        ("http://hl7.org/fhir/sid/icd-9-cm", "3995", "ICD9CM:399.5"),
        ("http://hl7.org/fhir/sid/icd-9-cm", "39.95", "ICD9Proc:39.95"),
        ("urn:phenorisk:phecode:1.2", "8.0", "Phecode:008"),
        ("https://site.example.org/dx/", "5859", "ICD9CM:585.9"),
        ("https://site.example.org/other", "X1", "https://site.example.org/other:X1"),
        (None, "N18.3", "ICD10CM:N18.3"),
        (None, "V700", "ICD9CM:V70.0"),
        (None, "hello", "no system"),
        ("http://terminology.hl7.org/CodeSystem/data-absent-reason", "error", "no code"),
    ],
)
def test_a_system_is_known_by_uri_oid_or_alias(system, text, code):
    recorded = condition() | {"code": {"coding": [coding(system, text)]}}
    found = read(patient(), recorded, code_systems={"http://site.example.org/dx": "icd9"})
    assert found.codes_and_dates == [(code, DAY)]


def test_four_codings_make_one_event_with_icd_first_and_the_local_code_last():
    codes = ["urn:site:7", "SNOMED:433144002", "ICD9CM:585.3", "ICD10CM:N18.3"]
    found = read(patient(), condition() | {"code": concept(*codes)})
    assert len(found.events) == 1
    assert list(map(str, found.codes[0].codings)) == codes[::-1]


def test_a_claim_gives_diagnoses_procedures_and_drugs():
    claim = resource(
        "ExplanationOfBenefit",
        patient=to("Patient/p"),
        billablePeriod=PERIOD,
        contained=[condition("ICD10CM:J44.9", "inside", recordedDate=None)],
        diagnosis=[
            {"diagnosisCodeableConcept": concept("ICD9CM:5853")},
            {"diagnosisReference": to("#inside")},
        ],
        procedure=[
            {"procedureCodeableConcept": concept("ICD9CM:3995"), "date": DAY},
            {"procedureCodeableConcept": concept("http://hl7.org/fhir/sid/icd-10:5A1D70Z")},
        ],
        item=[
            {"productOrService": concept("https://bluebutton.cms.gov/resources/codesystem/hcpcs:94010")},
            {"productOrService": concept("NDC:0069-2587-10"), "servicedDate": DAY},
            {"productOrService": concept("SNOMED:185345009")},
        ],
    )
    found = read(patient(), claim)
    assert dict(found.codes_and_dates) == {
        **dict.fromkeys(["ICD9CM:585.3", "ICD10CM:J44.9", "ICD10PCS:5A1D70Z", "CPT4:94010"], PERIOD["end"]),
        **dict.fromkeys(["ICD9Proc:39.95", "NDC:00069258710"], DAY),
    }
    assert found.notes["ExplanationOfBenefit", "left out: an item coded in SNOMED"] == 1


def test_a_medication_leads_to_its_code_or_else_its_ingredients():
    parts = [{"itemReference": to("Medication/plain")}, {"item": {"concept": concept("RxNorm:4821")}}]
    filler = {"itemCodeableConcept": concept("RxNorm:9863"), "isActive": False}
    found = read(
        patient(),
        resource("Medication", "plain", code=METFORMIN, ingredient=parts[1:]),
        resource("Medication", "mixture", code=concept("urn:site:mix"), ingredient=[*parts, filler]),
        resource("Medication", "circular", ingredient=[{"itemReference": to("Medication/circular")}]),
        resource("Medication", "unused", code=concept("RxNorm:161")),
        encounter(),
        order(
            "a",
            medication={"reference": to("Medication/plain")},
            authoredOn=None,
            encounter=to("Encounter/e"),
        ),
        order("b", medicationReference=to("Medication/mixture")),
        order("c", medicationReference=to("Medication/gone"), authoredOn="2021"),
        order("d", medicationReference=to("Medication/circular"), authoredOn="2022"),
    )
    assert found.codes_and_dates == [
        ("Medication not found", "2021-12-31"),
        ("Medication not found", "2022-12-31"),
        ("RxNorm:4821", DAY),
        ("RxNorm:6809", "2019-01-05"),
        ("RxNorm:6809", DAY),
    ]
    assert "RxNorm:161" not in {code.identity[1] for code in found.codes}


def test_components_are_events_and_results_are_flagged():
    def result(code, value, unit="mg/dL", **elements):
        normal = {"low": {"value": 1, "unit": "mg/dL"}, "high": {"value": 2, "unit": "mg/dL"}}
        quantity = {"value": value, "unit": unit}
        return {
            "code": concept(f"LOINC:{code}"),
            "valueQuantity": quantity,
            "referenceRange": [normal],
        } | elements

    components = [
        result("2-2", 0.5),
        result("3-3", 2),
        result("4-4", 200, "umol/L"),
        result("5-5", 1.5, interpretation=[concept(":HH")]),
        result("6-6", 5, referenceRange=[{"low": {"value": 0}, "high": {"value": 0}}]),
    ]
    report = about(
        "DiagnosticReport",
        code=concept("LOINC:7-7"),
        issued=DAY,
        contained=[resource("Observation", **result("8-8", 0))],
    )
    found = read(
        patient(),
        about("Observation", effectiveDateTime=DAY, component=components, **result("1-1", "2.5")),
        report,
    )
    high, low, none = Flag.HIGH, Flag.LOW, Flag.NONE
    assert [found.flags[code] for code, _ in found.codes_and_dates] == [
        high,
        low,
        none,
        none,
        high,
        none,
        none,
        low,
    ]


def test_a_disease_observed_to_be_absent_is_not_that_disease_but_a_negative_test_was_done():
    def observed(code, **value):
        return about("Observation", code, code=concept(code), effectiveDateTime=DAY, **value)

    found = read(
        patient(),
        observed("SNOMED:709044004", valueBoolean=False),
        observed("ICD10CM:J44.9", valueCodeableConcept=concept("SNOMED:2667000")),
        observed(
            "LOINC:5195-3",
            valueCodeableConcept=concept("SNOMED:260385009"),
            component=[{"code": concept("ICD10CM:N18.3"), "valueBoolean": False}],
        ),
    )
    assert found.codes_and_dates == [("LOINC:5195-3", DAY), ("finding is absent", DAY)]


def test_people_are_observed_over_their_encounters_or_else_their_record():
    found = read(
        patient(),
        patient("q"),
        encounter(),
        encounter("later", "2021-01-01", "2021-02-01"),
        encounter("before birth", "1900-01-01", "1900-01-01"),
        condition(recordedDate="2001-01-01"),
        condition(id_="first", subject=to("Patient/q")),
        condition(id_="last", subject=to("Patient/q"), recordedDate="2022"),
    )
    assert found.periods == [("p", "2019-01-01", "2021-02-01"), ("q", DAY, "2022-12-31")]


def test_a_patient_gives_sex_birth_death_and_race():
    core = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
    extensions = [
        {"url": f"{core}birthsex", "valueCode": "M"},
        {"url": f"{core}race", "extension": [{"url": "ombCategory", "valueCoding": {"code": "2028-9"}}]},
    ]
    found = read(
        patient(birthDate="1950", deceasedDateTime="2020-02", extension=extensions),
        patient("other", gender="other", deceasedBoolean=False),
        patient("unborn", birthDate=None),
        patient("dead", deceasedBoolean=True),
    )
    assert {
        name: (p["sex"], p["birth_date"], p["death_date"], p["race"]) for name, p in found.people.items()
    } == {
        "p": (Sex.MALE, date(1950, 1, 1), date(2020, 2, 29), "Asian"),
        "other": (Sex.UNKNOWN, date(1950, 6, 15), None, None),
    }
    assert found.notes["Patient", "left out: no year of birth"] == 1
    assert found.notes["Patient", "left out: dead, with no date of death"] == 1


def test_a_condition_inside_an_encounter_is_a_diagnosis():
    inside = [
        condition("ICD10CM:N18.3", "a", recordedDate=None, onsetDateTime="2001"),
        condition("ICD10CM:I10", "b"),
        condition("ICD10CM:J44.9", "c", verificationStatus=concept(":refuted")),
    ]
    found = read(patient(), encounter(contained=inside, diagnosis=[{"condition": to("#a")}]))
    assert found.codes_and_dates == [("ICD10CM:I10", DAY), ("ICD10CM:N18.3", "2019-01-05")]


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"billablePeriod": {"start": DAY}}, "2020-03-20"),
        ({"billablePeriod": PERIOD, "created": DAY}, PERIOD["end"]),
        ({"billablePeriod": PERIOD, "created": "2020-03-20"}, "2020-03-20"),
    ],
)
def test_a_claim_s_diagnosis_is_not_dated_before_its_last_item(elements, expected):
    diagnosis = [{"diagnosisCodeableConcept": concept("ICD10CM:I10")}]
    claim = about("Claim", diagnosis=diagnosis, item=[{"servicedDate": "2020-03-20"}], **elements)
    assert read(patient(), claim).codes_and_dates == [("ICD10CM:I10", expected)]
