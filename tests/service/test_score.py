import json
import threading
import zipfile
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from phenorisk.fhir_adapter.bundle import read_bundle
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.results.read import current_scorecard
from phenorisk.results.target import results_target
from phenorisk.scoring.live import LiveScorer
from phenorisk.scoring.lookback import look_back
from phenorisk.scoring.score import Scorer
from phenorisk.scoring.scorecard import Packed, unpack
from phenorisk.scoring.stored_terminology import unpack_terminology
from phenorisk.scoring.unseen import with_unseen
from phenorisk.service import live
from tests import population, published
from tests.fhir import twin
from tests.fhir.samples import bundle, concept, condition, order, patient, resource, to
from tests.service.serving import SCORE, SEARCH, random_vectors, resources, run_site, serving, valid, values

AS_OF = {"as-of": str(population.AS_OF)}
HISTORY = [
    patient(),
    condition("ICD10CM:I10", "old"),
    condition("ICD10CM:E11.9", "new", recordedDate="2023-12-01"),
]


def scored(client, *entries, **parameters):
    response = client.post(SCORE, json=bundle(*HISTORY, *entries), params=AS_OF | parameters)
    return {values(one)["phecode"]: values(one) | {"resource": one} for one in resources(response)}


def compare(client, records, parameters):
    """Holds each live result to the stored one, and returns them."""
    compared = []
    for record in records:
        who = next(
            entry["resource"] for entry in record["entry"] if entry["resource"]["resourceType"] == "Patient"
        )
        answers = (
            client.post(SCORE, json=record, params=parameters),
            client.get(SEARCH, params={"patient": who["id"]}),
        )
        assert [answer.status_code for answer in answers] == [200, 200], answers[0].text
        fresh, stored = (
            [entry["resource"] for entry in answer.json().get("entry", [])] for answer in answers
        )
        assert [one["prediction"] for one in fresh] == [one["prediction"] for one in stored]
        for ours, theirs in zip(map(values, fresh), map(values, stored), strict=True):
            amounts, top = ours.pop("contribution"), theirs.pop("contribution")
            assert ours == theirs and (not top or sorted(top.values()) == sorted(amounts.values()))
            compared.append(ours)
    return compared


def test_live_scores_equal_the_batchs(client, site):
    found = compare(client, [bundle(*record) for record in site.records], AS_OF)
    assert {one["status"] for one in found} == {"scored", "diagnosed", "insufficient_history", "inactive"}
    assert any(one.get("percentile") != one.get("adjusted-percentile") for one in found)


def test_so_do_those_of_a_last_record_run_from_fhir_in_postgres(site, tmp_path, postgres_url):
    source = twin.write_bundles(site.records[:40], tmp_path / "bundles.zip")
    run_site(tmp_path, {"fhir": source}, as_of="last-record", results=postgres_url)
    with serving(postgres_url, tmp_path) as client:
        assert len({one["date"] for one in compare(client, [bundle(*r) for r in site.records[:20]], {})}) > 5
        valid(client.get(f"{SEARCH}?patient.identifier=123"), 400)


def test_so_do_tuned_scores_and_probabilities(tmp_path, monkeypatch):
    from phenorisk.scoring.model import Model

    # The probability is published whether or not so small a site passes the calibration check.
    monkeypatch.setattr(Model, "gives_probability", property(lambda model: bool(model.calibration)))
    people = population.random_people(5, 3000)
    for number, person in enumerate(people):
        person.birth, person.death = date(1935 + number % 40, 1, 1), None
        person.visits = [date(2012, 1, 1), date(2024, 6, 1)]
        person.events = [(known, day) for known, day in person.events if known.phecode != "496"]
        person.events.append((population.CODE["2160-0"], date(2018, 1, 1) + timedelta(number % 500)))
        if number % 4 == 0:
            person.events.append((population.CODE["J45.909"], date(2018, 6, 1)))
        if number % 8 == 0 or number % 13 == 0:
            person.events.append((population.CODE["J44.9"], date(2020, 6, 1) + timedelta(number % 900)))
    omop = population.write_parquet(population.omop_tables(twin.with_fhir_periods(people)), tmp_path / "omop")
    design = {"method": "tuned", "landmark": date(2020, 1, 1), "horizon_years": 3, "bootstraps": 100}
    results = run_site(tmp_path, {"omop": omop}, phenotype=["496"], no_validate=False, **design)
    assert len(published.sql("SELECT DISTINCT timing FROM phenorisk_weight", results)) > 1
    with serving(results, tmp_path) as client:
        records = [bundle(*record) for record in twin.records(people[:30], 0)]
        assert len({one["probability"] for one in compare(client, records, AS_OF)}) > 10
        prediction = resources(client.post(SCORE, json=records[1], params=AS_OF))[0]["prediction"][0]
    sql = f"SELECT probability FROM phenorisk_current WHERE person_id = {people[1].id}"
    assert prediction["probabilityDecimal"] == 100 * published.sql(sql, results)[0]["probability"]
    assert prediction["whenPeriod"]["end"].startswith("2027-02")


def test_so_do_those_of_promoted_scorecards_with_other_embeddings(site, tmp_path):
    source = {"omop": population.write_parquet(population.omop_tables(site.people[:400]), tmp_path / "omop")}
    run_site(tmp_path, source, phenotype=["250.2"], as_of="2023-06-01", promote=True)
    # Here N18.31 has a vector of its own. For the promoted scorecard it still counts as N18.3.
    results = run_site(tmp_path, source, random_vectors([("ICD10CM", "N18.31")]), scorecard="promoted")
    assert len(published.sql("SELECT DISTINCT embeddings_checksum FROM phenorisk_terminology", results)) == 2
    with serving(results, tmp_path) as client:
        assert compare(client, [bundle(*record) for record in site.records[:30]], AS_OF)
        found = scored(client, condition("ICD10CM:N18.31"))
    reached = [{"N18.3", "N18.31"} & found[phecode]["contribution"].keys() for phecode in ("250.2", "496")]
    assert reached == [{"N18.3"}, {"N18.31"}]


def test_a_code_that_the_site_never_had(client):
    before = scored(client, phenotype="ckd,496,250.2")
    after = scored(client, condition("ICD10CM:N18.32"), phenotype="ckd,496,250.2")
    assert (before["585.3"]["status"], after["585.3"]["status"]) == ("scored", "diagnosed")
    assert "percentile" not in after["585.3"]
    assert after["496"]["score"] - before["496"]["score"] == after["496"]["contribution"]["N18.3"] > 0
    assert all(sum(one["contribution"].values()) == one["score"] for one in after.values())
    assert scored(client, condition("ICD10CM:N17.0"))["585.3"]["related-diagnosis"]


def test_stand_ins_give_what_extended_models_give(site):
    stored = [current_scorecard(results_target(site.results), phecode) for phecode in population.PHECODES]
    cards = [unpack(Packed(one.scorecard_id, one.content), one.format_version) for one in stored]
    known = unpack_terminology(
        published.sql("SELECT content FROM phenorisk_terminology", site.results)[0]["content"]
    )
    cards.append(replace(cards[0], model=replace(cards[0].model, features=())))
    scorer_of_all, rng = LiveScorer(cards, lambda _: known, None), np.random.default_rng(0)
    codes = [
        "N18.32",
        "N18.9",
        "J44.1",
        "J45.40",
        "E11.65",
        "K21.00",
        "N17.0",
        "Z94.0",
        "I10",
        "N40.1",
        "Z85.46",
    ]
    for _ in range(30):
        conditions = [
            condition(f"ICD10CM:{code}", code) for code in rng.choice(codes, rng.integers(4), False)
        ]
        record = read_bundle(json.dumps(bundle(patient(gender="male"), *conditions)).encode(), FhirOptions())
        uses = record.clinical_codes
        scorer = Scorer(
            with_unseen([c.model for c in cards], uses, known.terminology, known.with_vector), uses
        )
        lookback = look_back(record.shard, record.identities, date(2021, 6, 1), cards[0].model.window)
        expected = scorer.score(lookback, scorer.features(lookback))
        found = scorer_of_all.score(record.shard, uses, date(2021, 6, 1), None)
        for name in ("score", "status", "related"):
            assert getattr(found, name) == getattr(expected, name)[:, 0].tolist()


def test_scorecards_are_loaded_before_they_are_asked_for(site, tmp_path, monkeypatch):
    loaded, done = [], threading.Semaphore(0)

    def counted(*arguments):
        loaded.append(LiveScorer(*arguments))
        done.release()
        return loaded[-1]

    monkeypatch.setattr(live, "LiveScorer", counted)
    with serving(site.results, tmp_path, preload="all") as client:
        assert done.acquire(timeout=30) and done.acquire(timeout=30)
        assert scored(client) and scored(client, phenotype="ckd")
    assert [len(one.models) for one in loaded] == [1, len(population.PHECODES)]


def test_a_diagnosis_made_today_counts(client):
    record = bundle(*HISTORY, condition("ICD10CM:N18.3", recordedDate=str(date.today())))
    (found,) = resources(client.post(SCORE, json=record, params={"phenotype": "ckd"}))
    assert values(found)["status"] == "diagnosed"


@pytest.mark.parametrize("code", [{"text": "CKD"}, concept("urn:local:CKD3"), concept("SNOMED:90688005123")])
def test_unreadable_diagnoses_are_never_a_confident_score(client, code):
    unread = condition() | {"code": code}
    valid(client.post(SCORE, json=bundle(*HISTORY, unread)), 422)
    others = [condition(f"ICD10CM:{one}", one) for one in ("M10.9", "K21.9", "J44.9")]
    found = scored(client, unread, *others)
    assert (found["585.3"]["resource"]["status"], found["585.3"]["unread-diagnoses"]) == ("preliminary", 1)
    assert (
        found["496"]["resource"]["status"]
        == "final"
        == scored(client, *others)["585.3"]["resource"]["status"]
    )


def test_parameters_the_other_sex_and_the_dead(client):
    parameters = [
        {"name": "record", "resource": bundle(*HISTORY)},
        {"name": "phenotype", "valueCode": "ckd"},
        {"name": "as-of", "valueDate": AS_OF["as-of"]},
    ]
    (found,) = resources(client.post(SCORE, json=resource("Parameters", parameter=parameters)))
    assert found == scored(client)["585.3"]["resource"] and "185" not in scored(client)
    assert (
        resources(client.post(SCORE, json=bundle(patient(deceasedDateTime="2021-01-01"), condition()))) == []
    )


REFUSED = {
    "not a bundle": (patient(), 400),
    "a bad date": (bundle(patient(), condition(recordedDate="soon")), 400),
    "many faults": (bundle(patient(), *(condition(id_=str(n), recordedDate=n) for n in range(5000))), 400),
    "many copies": (bundle(*(patient(birthDate=str(1900 + n)) for n in range(101))), 400),
    "no patient": (bundle(condition()), 422),
    "two patients": (bundle(patient(), patient("q")), 422),
    "no birth date": (bundle(patient(birthDate=None)), 422),
    "someone else's": (bundle(*HISTORY, order(subject=to("Patient/q"))), 422),
    "a first page": (bundle(*HISTORY, link=[{"relation": "next", "url": "more"}]), 422),
    "a last page": (bundle(*HISTORY, total=50), 422),
    "an error": (bundle(*HISTORY, resource("OperationOutcome", issue=[{"severity": "error"}])), 422),
    "an endless phecode": (bundle(*HISTORY, condition(f"Phecode:585.{'3' * 990}")), 422),
    "an endless code": (bundle(*HISTORY, condition(f"ICD10CM:N18.{'3' * 100_000}")), 422),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_records(client, case):
    valid(client.post(SCORE, json=REFUSED[case][0]), REFUSED[case][1])


def test_refused_requests(client):
    def sent(content, kind="application/fhir+json"):
        return client.post(SCORE, content=content, headers={"Content-Type": kind})

    nested = b'{"resourceType": "Bundle", "meta": ' + b"[" * 200_000 + b"]" * 200_000 + b"}"
    assert "nested too deeply" in valid(sent(nested), 400)["issue"][0]["diagnostics"]
    valid(sent(b"\xff{"), 400)
    valid(sent(b"<Bundle/>", "application/fhir+xml"), 415)
    valid(sent(b" " * (2**21 + 1)), 413)
    valid(sent(iter([b" " * 2**20] * 3)), 413)
    for wrong in ({"as-of": "2024-02-30"}, {"phenotype": "008"}, {"asof": "2024-01-01"}):
        valid(client.post(SCORE, json=bundle(*HISTORY), params=wrong), 400)


@pytest.mark.real_data
def test_synthea_bundles_score_live_as_in_the_batch(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "fhir/smart_synthea_r4/bundles.zip") as archive:
        texts = [archive.read(name) for name in archive.namelist()[:60] if name.endswith(".json")]
    records = [json.loads(text) for text in texts if b'"birthDate"' in text]
    (tmp_path / "bundles.json").write_text(json.dumps(records))
    uses = [use for text in texts for use in read_bundle(text, FhirOptions()).clinical_codes]
    vectors = random_vectors({tuple(code) for use in uses for code in use.code.codings})
    source = {"fhir": tmp_path / "bundles.json"}
    results = run_site(tmp_path, source, vectors, as_of="2020-01-01", phenotype=["ckd", "copd"])
    with serving(results, tmp_path) as client:
        assert len({one["score"] for one in compare(client, records, {"as-of": "2020-01-01"})}) > 5
