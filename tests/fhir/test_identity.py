"""Whose a record is, and which version of it counts."""

import time
from pathlib import Path

import pytest

from phenorisk.errors import InputError
from tests.fhir.samples import (
    DAY,
    bundle,
    concept,
    condition,
    encounter,
    meta,
    ndjson,
    order,
    patient,
    read,
    resource,
    snapshot_of,
    to,
)

A, B = "https://a.example.org/fhir", "https://b.example.org/fhir"
MRN = {"system": "urn:mrn", "value": "7"}
HYPERTENSION = [("p", "ICD10CM:I10", DAY)]


@pytest.mark.parametrize(
    "elements",
    [
        *(
            {"subject": to(url)}
            for url in (
                "Patient/p/_history/3",
                f"{A}/Patient/p",
                "urn:uuid:p",
                "Patient?identifier=urn%3Amrn%7C7",
                "Patient?identifier=7",
            )
        ),
        {"subject": {"identifier": MRN}},
        {"subject": to("#who"), "contained": [patient("who", identifier=[MRN])]},
        {"subject": None, "patient": to("Patient/p")},
    ],
)
def test_every_form_of_reference_finds_the_patient(elements):
    assert read(patient(identifier=[MRN]), patient("q"), condition(**elements)).events == HYPERTENSION


@pytest.mark.parametrize("subject", [to("Group/p"), to("Patient/P"), to("#p"), {"display": "p"}, None])
def test_a_record_of_nobody_known_is_counted(subject):
    found = read(patient(), condition(subject=subject))
    assert not found.events and found.notes["Condition", "left out: not a known person"] == 1


def test_person_ids_are_fixed_and_depend_on_the_server_only_if_it_is_named():
    ids = [read(patient(), fhir_base=base).people["p"]["person_id"] for base in (None, A, f"{A}/", B)]
    assert ids[0] == 7162380715200823068 and ids[1] == ids[2] and len(set(ids)) == 3
    assert read(bundle(patient(), patient("q"), base=A)).people["p"]["person_id"] == ids[0]


def test_two_servers_with_the_same_ids_stay_apart():
    def server(base, birth, diagnosis, drug, end, version):
        resources = [
            patient(birthDate=birth),
            encounter(end=end),
            condition(diagnosis, recordedDate=None, encounter=to("Encounter/e")),
            resource("Medication", code=concept(drug)),
            order(medicationReference=to("Medication/r")),
        ]
        return bundle(*(one | {"meta": meta(version)} for one in resources), base=base)

    Path("both.ndjson").write_bytes(
        ndjson(
            server(A, "1950", "ICD10CM:I10", "RxNorm:6809", "2019-02-02", "1"),
            server(B, "1950", "ICD10CM:J44.9", "RxNorm:161", "2019-03-03", "2"),
        )
    )
    snapshot = snapshot_of("both.ndjson")
    records = {}
    for event in snapshot.table("events", 0).to_pylist():
        for code in snapshot.codes[event["code_id"]].code.codings:
            records.setdefault(event["person"], []).append((code.code, str(event["date"])))
    assert sorted(records.values()) == [
        [("I10", "2019-02-02"), ("6809", DAY)],
        [("J44.9", "2019-03-03"), ("161", DAY)],
    ]


def test_a_reference_to_another_server_is_not_ours(caplog):
    theirs = condition("ICD10CM:J44.9", "d", subject=to(f"{B}/Patient/p"))
    ours = condition(subject=to(f"{A}/Patient/p"))
    assert read(patient(), ours, theirs, fhir_base=A).events == HYPERTENSION
    assert read(bundle(patient(), ours, theirs, base=A)).events == HYPERTENSION
    assert "on another server" in caplog.text
    with pytest.raises(InputError, match="set fhir_base"):
        read(patient(), ours, theirs)


@pytest.mark.parametrize(
    "pair",
    [
        (patient(), patient(birthDate="1960")),
        (patient(identifier=[MRN]), patient(identifier=[MRN | {"value": "8"}])),
        (patient(meta=meta("1")), patient(meta=meta("2"), birthDate="1960", gender="male")),
        (patient(meta=meta("1", "2020-01-01")), patient(meta=meta("1", "2021-01-01"), gender="male")),
        (
            patient(meta=meta("1"), identifier=[MRN]),
            patient(meta=meta("2"), identifier=[MRN | {"value": "8"}], birthDate="1960"),
        ),
    ],
)
def test_two_people_with_one_id_stop_the_run_or_are_left_out(pair):
    with pytest.raises(InputError, match="Two different people have one Patient id"):
        read(*pair, condition())
    assert list(read(*pair, condition(), patient("q"), max_skipped=1).people) == ["q"]


def test_an_identifier_that_two_patients_share_is_never_guessed():
    both = patient(identifier=[MRN]), patient("q", identifier=[MRN])
    assert read(*both, condition()).events == HYPERTENSION
    with pytest.raises(InputError, match="fit more than one patient"):
        read(*both, condition(subject={"identifier": MRN}))


def test_ids_that_hold_within_one_bundle_only():
    def record(name, drug, updated):
        return bundle(
            (f"urn:uuid:{name}-0", patient(name)),
            (f"urn:uuid:{name}-1", resource("Medication", "1", code=concept(drug), meta=meta(None, updated))),
            (
                f"urn:uuid:{name}-2",
                order(
                    "1",
                    subject=to(f"urn:uuid:{name}-0"),
                    medicationReference=to("Medication/1"),
                    meta=meta(None, updated),
                ),
            ),
        )

    found = read(record("p", "RxNorm:6809", "2020-01-01"), record("q", "RxNorm:161", "2021-01-01"))
    assert found.events == [("p", "RxNorm:6809", DAY), ("q", "RxNorm:161", DAY)]


def test_a_replaced_patient_hands_over_its_records():
    def replaced(name, by):
        return patient(name, link=[{"type": "replaced-by", "other": to(f"Patient/{by}")}])

    found = read(
        patient(), replaced("old", "p"), replaced("older", "old"), condition(subject=to("Patient/older"))
    )
    assert list(found.people) == ["p"] and found.events == HYPERTENSION


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (meta("9"), meta("10")),
        (meta("1", "2021-01-01T00:00:00Z"), meta("2", "2020-01-01T00:00:00Z")),
        (meta(None, "2020-01-01T12:00:00+05:00"), meta(None, "2020-01-01T08:00:00Z")),
        (meta("7", "2020-01-01T00:00:00.1Z"), meta("abc", "2020-01-01T00:00:00.2Z")),
    ],
)
def test_the_latest_version_wins(earlier, later):
    people = patient(meta=earlier, birthDate="1905"), patient(meta=later)
    found = read(*people, condition("ICD10CM:J44.9", meta=earlier), condition(meta=later))
    assert found.events == HYPERTENSION and found.people["p"]["birth_date"].year == 1950
    error = {"verificationStatus": concept(":entered-in-error")}
    assert read(patient(), condition(meta=earlier), condition(meta=later, **error)).events == []
    assert read(patient(), condition(meta=earlier, **error), condition(meta=later)).events == HYPERTENSION


def test_copies_in_no_order_all_count_unless_one_takes_it_back():
    assert len(read(patient(), condition(), condition(), condition("ICD10CM:J44.9")).events) == 2
    assert read(patient(), condition(), condition(verificationStatus=concept(":refuted"))).events == []


def test_a_deletion_removes_the_resource():
    deletions = [{"request": {"method": "DELETE", "url": url}} for url in ("Condition/gone", "Patient/q")]
    gone = condition("ICD10CM:J44.9", "gone", meta=meta("4", "2020-01-01T00:00:00Z"))
    found = read(patient(), patient("q"), condition(), gone, bundle(type="transaction", entry=deletions))
    assert list(found.people) == ["p"] and found.events == HYPERTENSION


def test_one_patient_s_record_does_not_erase_another_s_of_the_same_id():
    people = patient(identifier=[MRN]), patient("q")
    earlier, later = meta("1", "2020-01-01T00:00:00Z"), meta("1", "2021-01-01T00:00:00Z")
    theirs = condition("ICD10CM:N18.3", meta=earlier, subject=to("Patient/q"))
    with pytest.raises(InputError, match="one id under two patients"):
        read(*people, theirs, condition(meta=later))
    assert read(*people, theirs, condition(meta=later), max_skipped=1).events == HYPERTENSION
    ours = condition("ICD10CM:N18.3", meta=earlier, subject={"identifier": MRN})
    assert read(*people, ours, condition(meta=later)).events == HYPERTENSION


@pytest.mark.parametrize("exported", [[], [patient("old")]])
def test_a_merger_that_only_the_survivor_records_hands_over_the_records(exported):
    survivor = patient(link=[{"type": "replaces", "other": to("Patient/old")}])
    found = read(survivor, *exported, condition(subject=to("Patient/old")))
    assert list(found.people) == ["p"] and found.events == HYPERTENSION


def test_thousands_of_versions_of_a_patient_take_no_time():
    started = time.process_time()
    assert list(read(*(patient(meta=meta(str(number))) for number in range(5000))).people) == ["p"]
    assert time.process_time() - started < 5
