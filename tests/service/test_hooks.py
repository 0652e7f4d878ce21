import json
from datetime import date, timedelta

import pytest
from markdown_it import MarkdownIt

from phenorisk.results.target import results_target, writing
from tests.fhir.samples import bundle, condition, patient, resource
from tests.service.peers import web_server
from tests.service.serving import HOOK, publish_small, serving, valid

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


GAPS = {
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
