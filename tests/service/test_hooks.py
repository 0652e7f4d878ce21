import json
import shutil
from datetime import date, timedelta

import pytest
from markdown_it import MarkdownIt

from phenorisk.results.target import results_target, writing
from tests import published
from tests.fhir.samples import bundle, condition, patient, resource, to
from tests.service.peers import web_server
from tests.service.serving import HOOK, SCORE, TODAY, publish_small, resources, serving, valid

LATELY, EARLIER = (str(date.today() - timedelta(days)) for days in (30, 800))
CONDITIONS = [
    condition("ICD10CM:I10", "a", recordedDate=EARLIER),
    condition("ICD10CM:E11.9", "b", recordedDate=LATELY),
]
WHOLE = dict.fromkeys(["Encounter", "Observation", "Procedure", "MedicationRequest"]) | {
    "Patient": patient(),
    "Condition": bundle(*CONDITIONS, total=2),
}
FIRST_PAGE = bundle(CONDITIONS[0], link=[{"relation": "next", "url": "?page=2"}])


def call(client, who="p", **parts):
    request = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": who}}
    return client.post(HOOK, json=request | parts)


def cards(response):
    assert response.status_code == 200, response.text
    for card in response.json()["cards"]:
        assert len(card["summary"]) < 140 and "not a diagnosis" in card["summary"]
        assert card["indicator"] == "info" and card["source"]["label"]
    return response.json()["cards"]


def alerted(results, folder, **settings):
    with serving(results, folder, **settings) as client:
        return [number for number in range(25) if cards(call(client, f"mrn-{number}"))]


def test_discovery_asks_for_what_the_service_needs(client):
    (service,) = client.get("/cds-services").json()["services"]
    assert (service["hook"], f"/cds-services/{service['id']}") == ("patient-view", HOOK)
    assert service["prefetch"].keys() == WHOLE.keys()
    assert service["prefetch"]["Condition"] == "Condition?patient={{context.patientId}}"


def test_cards_start_at_the_threshold_that_gives_the_predictive_value(location, tmp_path):
    publish_small(location)
    assert alerted(location, tmp_path) == [16, 17, 18, 19, 20]
    assert alerted(location, tmp_path, card_ppv=0.3) == [19, 20]
    assert (
        alerted(location, tmp_path, card_ppv=0.38)
        == alerted(location, tmp_path, card_phenotypes=["copd"])
        == []
    )


@pytest.mark.parametrize("run", [{"verdict": "no_better"}, {"verdict": "not_validated"}, {"as_of": None}])
def test_no_card_unless_validated_and_dated(tmp_path, run):
    assert alerted(publish_small(tmp_path / "r.duckdb", **run), tmp_path) == []


def test_a_card_says_why_and_names_stay_text(tmp_path):
    name = "<img src=x> [a](https://example.org) **b**\n\n# c `d` &amp; " + "long " * 40
    with writing(results_target(str(publish_small(tmp_path / "r.duckdb")))) as session:
        session.execute("UPDATE phenorisk_weight SET name = $1", name)
        session.execute("UPDATE phenorisk_scorecard SET name = $1", name)
        session.execute("UPDATE phenorisk_score SET related_diagnosis = true")
        session.execute("UPDATE phenorisk_score SET status = 'inactive' WHERE person_id = 19")
    with serving(tmp_path / "r.duckdb", tmp_path) as client:
        (card,) = cards(call(client, "mrn-20"))
        assert not cards(call(client, "mrn-19"))
        assert "top 25%, about 20%" in cards(call(client, "mrn-16"))[0]["detail"]
    page = MarkdownIt().render(card["detail"])
    assert "<li>&lt;img src=x&gt; [a](https://example.org) **b** # c `d` &amp;amp; long" in page
    assert not any(tag in page for tag in ("<img", "<a", "<h1", "<code"))
    assert (
        "top 10%, about 40% had the diagnosis recorded within 3 years" in page and "related diagnosis" in page
    )


def test_a_whole_prefetch_is_scored_live(client):
    (card,) = cards(call(client, prefetch=WHOLE))
    assert "kidney" in card["summary"].lower() and "- name of " in card["detail"]
    today = condition("ICD10CM:N18.32", recordedDate=str(date.today()))
    assert not cards(call(client, prefetch=WHOLE | {"Condition": bundle(*CONDITIONS, today)}))


@pytest.mark.parametrize("when", [str(TODAY + timedelta(2)), str(TODAY)[:7], str(TODAY.year), "9999-12-31"])
def test_no_card_after_a_diagnosis_or_death_however_it_is_dated(client, when):
    diagnosed = bundle(*CONDITIONS, condition("ICD10CM:N18.32", recordedDate=when))
    assert not cards(call(client, prefetch=WHOLE | {"Condition": diagnosed}))
    another = bundle(*CONDITIONS, condition("ICD10CM:J44.9", recordedDate=when))
    assert cards(call(client, prefetch=WHOLE | {"Condition": another}))
    if when < "9":
        assert not cards(call(client, prefetch=WHOLE | {"Patient": patient(deceasedDateTime=when)}))


def test_a_death_with_no_date_is_no_card_and_no_error(client):
    assert not cards(call(client, prefetch=WHOLE | {"Patient": patient(deceasedBoolean=True)}))


def with_run_settings(site, folder, **settings):
    results = shutil.copy(site.results, folder)
    with writing(results_target(results)) as session:
        session.execute("UPDATE phenorisk_run SET settings = $1", json.dumps(settings))
    return results


def test_a_runs_limits_of_age_hold_live(site, tmp_path):
    with serving(with_run_settings(site, tmp_path, min_age=40, max_age=60), tmp_path) as client:
        for age, admitted in ((39, False), (40, True), (60, True), (61, False)):
            who = patient(birthDate=str(TODAY - timedelta(age * 365 + 100)))
            assert bool(cards(call(client, prefetch=WHOLE | {"Patient": who}))) == admitted
            assert bool(resources(client.post(SCORE, json=bundle(who, *CONDITIONS)))) == admitted


def test_under_cohorts_a_live_card_is_only_for_those_whom_the_run_admitted(site, tmp_path):
    sql = "SELECT source_id FROM phenorisk_person JOIN phenorisk_score USING (person_id) LIMIT 1"
    member = published.sql(sql, site.results)[0]["source_id"]
    theirs = bundle(*(one | {"subject": to(f"Patient/{member}")} for one in CONDITIONS))
    with serving(with_run_settings(site, tmp_path, exclude_cohort=[40]), tmp_path) as client:
        assert not cards(call(client, prefetch=WHOLE))
        assert cards(call(client, member, prefetch=WHOLE | {"Patient": patient(member), "Condition": theirs}))


def test_old_stored_scores_give_no_card(tmp_path):
    results = publish_small(tmp_path / "r.duckdb", as_of=TODAY - timedelta(46))
    with serving(results, tmp_path) as client:
        assert "card_max_age_days" in valid(call(client, "mrn-20"), 412)["issue"][0]["diagnostics"]
    assert alerted(results, tmp_path, card_max_age_days=46) == [16, 17, 18, 19, 20]


def test_another_servers_patient_id_finds_no_stored_score(tmp_path):
    results = publish_small(tmp_path / "r.duckdb", settings={"fhir_base": "https://a.example.org/fhir"})
    with serving(results, tmp_path) as client:
        assert cards(call(client, "mrn-20", fhirServer="https://a.example.org/fhir/"))
        valid(call(client, "mrn-20", fhirServer="https://b.example.org/fhir"), 412)


def test_with_no_prefetch_an_allowed_server_is_read(site, tmp_path):
    pages = {"/Condition?patient=p": WHOLE["Condition"], "/Patient/p": patient()}
    with (
        web_server(pages) as (ehr, _),
        serving(site.results, tmp_path, fhir_servers=[ehr], prefetch_types=["Condition"]) as client,
    ):
        assert cards(call(client, fhirServer=ehr))


GAPS = {
    "a summary": WHOLE | {"Patient": patient(meta={"tag": [{"code": "SUBSETTED"}]})},
    "an absent key": {key: value for key, value in WHOLE.items() if key != "Procedure"},
    "no patient": WHOLE | {"Patient": None},
    "another patient": WHOLE | {"Patient": patient("q")},
    "an outcome": WHOLE | {"Procedure": resource("OperationOutcome", issue=[{"severity": "warning"}])},
    "an outcome inside": WHOLE
    | {"Procedure": bundle(resource("OperationOutcome", issue=[{"severity": "error"}]))},
    "a first page": WHOLE | {"Condition": FIRST_PAGE},
    "fewer than the total": WHOLE | {"Condition": bundle(*CONDITIONS, total=3)},
    "unreadable diagnoses": WHOLE | {"Condition": bundle(*CONDITIONS, condition("urn:local:CKD"))},
}


@pytest.mark.parametrize("case", GAPS)
def test_a_partial_record_is_never_scored(client, case):
    valid(call(client, prefetch=GAPS[case]), 412)


def test_malformed_calls(client):
    for wrong in ({"hook": "order-sign"}, {"context": {}}, {"prefetch": []}, {"prefetch": {"Patient": 1}}):
        valid(call(client, **wrong), 400)


def test_only_an_allowed_server_is_called_back(site, tmp_path):
    first = "/fhir/Condition?patient=p"
    pages = {first: FIRST_PAGE, "/fhir/Condition?page=2": bundle(CONDITIONS[1]), "/fhir/Patient/p": patient()}
    with (
        web_server(pages) as (ehr, asked),
        web_server(pages) as (stranger, strayed),
        serving(site.results, tmp_path, fhir_servers=[f"{ehr}/fhir/"]) as client,
    ):

        def partial(server, who="p"):
            prefetch = WHOLE | {"Condition": FIRST_PAGE, "Patient": None}
            return call(
                client, who, prefetch=prefetch, fhirServer=server, fhirAuthorization={"access_token": "t"}
            )

        assert cards(partial(f"{ehr}/fhir"))[0]["detail"] == cards(call(client, prefetch=WHOLE))[0]["detail"]
        assert asked == [(path, "Bearer t", None) for path in pages]
        for server in (f"{stranger}/fhir", f"{ehr}/fhir2", f"{ehr}/fhir/../admin", None):
            valid(partial(server), 412)
        for who in ("..", "p&_count=1"):
            valid(partial(f"{ehr}/fhir", who), 412)
        assert len(asked) == 3
        onward = [
            bundle(link=[{"relation": "next", "url": url}]) for url in (stranger + first, f"{ehr}/admin")
        ]
        for page in (*onward, stranger + first, None, bundle(total=1)):
            pages[first] = page
            valid(partial(f"{ehr}/fhir"), 412)
        assert not strayed and {path for path, *_ in asked[3:]} == {first}


@pytest.mark.real_data
def test_the_ahrq_requests(client, site, real_data, tmp_path):
    files = sorted((real_data / "fhir/cds_hooks_ahrq").glob("*.json"))
    requests = {file.stem: json.loads(file.read_bytes()) for file in files}
    # All but one prefetch a Patient other than the one in their context.
    statuses = {name: client.post(HOOK, json=request).status_code for name, request in requests.items()}
    assert statuses == dict.fromkeys(requests, 412) | {"unhealthy_patient": 200} and len(statuses) == 9
    with serving(site.results, tmp_path, prefetch_types=["Condition", "Observation"]) as narrower:

        def corrected(name):
            return narrower.post(HOOK, json=requests[f"{name}_invocation"] | {"context": {"patientId": "1"}})

        assert cards(corrected("null_prefetch_values")) == cards(corrected("active_person")) == []
        assert "incomplete" in valid(corrected("missing_prefetch_keys"), 412)["issue"][0]["diagnostics"]
        assert "cannot be interpreted" in valid(corrected("lazy_person"), 412)["issue"][0]["diagnostics"]
