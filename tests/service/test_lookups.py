import asyncio
import json
import stat
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from fhir.resources.R4B.riskassessment import RiskAssessment
from fhirclient.models import riskassessment
from fhirclient.server import FHIRServer

from phenorisk.errors import InputError
from phenorisk.pipeline import export
from phenorisk.results.readers import open_reader
from phenorisk.results.target import results_target
from phenorisk.service import store
from tests import population, published
from tests.service.serving import (
    SEARCH,
    TOKEN,
    bearer,
    publish_small,
    resources,
    run_site,
    serving,
    valid,
    values,
)


def pages(client, url):
    while url:
        page = valid(client.get(url))
        yield [entry["resource"] for entry in page["entry"]]
        url = next((link["url"] for link in page["link"] if link["relation"] == "next"), None)


def test_search_read_and_paging(location, tmp_path):
    people = (-(2**63), *range(2, 20), 2**63 - 1)
    publish_small(location, people=people)
    publish_small(location, "b", people=people, phecodes=("185",))
    with serving(location, tmp_path, max_page_size=7) as client:
        (top,) = resources(client.get(SEARCH, params={"patient": f"mrn-{2**63 - 1}", "phenotype": "ckd"}))
        assert values(top) == {
            "phecode": "585.3",
            "status": "scored",
            "score": 19,
            "percentile": 95,
            "related-diagnosis": False,
            "verdict": "validated",
            "run": "a",
            "contribution": {"2160-0": 0.5, "4603": 0.25},
            "probability": None,
            "date": "2025-06-01",
        }
        assert top["subject"]["reference"] == f"Patient/mrn-{2**63 - 1}"
        assert top["method"]["coding"][0]["version"] == "card 585.3"
        everything = list(pages(client, f"{SEARCH}?_count=1000"))
        listed = {one["id"]: one for page in everything for one in page}
        assert [len(page) for page in everything] == [7] * 8 + [4] and len(listed) == 60
        for one in (top, everything[0][0]):
            assert valid(client.get(f"{SEARCH}/{one['id']}")) == one == listed[one["id"]]
        expected = resources(client.get(f"{SEARCH}?patient=mrn-3"))
        assert [values(one)["phecode"] for one in expected] == ["496", "585.3", "185"]
        for asked in (
            "subject=Patient/mrn-3&_count=1",
            "patient.identifier=mrn-3&_count=2",
            "subject:identifier=urn:phenorisk:source-id|mrn-3",
            "patient=mrn-3&phenotype=185,copd,urn:phenorisk:phecode:1.2|585.3",
        ):
            assert [one for page in pages(client, f"{SEARCH}?{asked}") for one in page] == expected
        assert resources(client.post(f"{SEARCH}/_search", data={"patient": "mrn-3"})) == expected
        assert sum(map(len, pages(client, f"{SEARCH}?phenotype=496"))) == 20
        for nobody in ("patient=x' OR '1'='1", "patient=3", "phenotype=250.2", "phenotype=urn:other|496"):
            assert resources(client.get(f"{SEARCH}?{nobody}")) == []


def test_a_new_run_is_served_with_its_own_people_until_rolled_back(cli, location, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FRESH_SECONDS", 0)
    with serving(publish_small(location), tmp_path) as client:
        old = valid(client.get(f"{SEARCH}?patient=mrn-3&_count=1"))
        publish_small(location, "b", phecodes=["496"], ids={3: "mrn-9", 9: "mrn-3"})
        found = [values(one) for one in resources(client.get(f"{SEARCH}?patient=mrn-3"))]
        assert [(one["run"], one["phecode"], one["score"]) for one in found] == [
            ("a", "585.3", 2),
            ("b", "496", 8),
        ]
        valid(client.get(old["entry"][0]["fullUrl"]), 404)
        valid(client.get(old["link"][1]["url"]), 410)
        assert cli("runs", "rollback", "b", "--results", location).code == 0
        assert valid(client.get(f"{SEARCH}?patient=mrn-3&_count=1")) == old
    assert cli("export", "b", "--results", location, "--out", "b.ndjson").code == 2


def test_an_id_that_two_people_share_names_neither(location, tmp_path):
    publish_small(location, ids={1: "twin", 2: "twin", 3: None, 4: "A/B 4"})
    with serving(location, tmp_path) as client:
        valid(client.get(f"{SEARCH}?patient=twin"), 409)
        subjects = [one["subject"] for one in resources(client.get(f"{SEARCH}?phenotype=496&_count=4"))]
        assert [subject["identifier"]["value"] for subject in subjects] == ["1", "2", "3", "A/B 4"]
        assert not any("reference" in subject for subject in subjects)


def test_an_identifier_may_hold_an_escaped_comma(tmp_path):
    with serving(publish_small(tmp_path / "r.duckdb", ids={1: "a,b"}), tmp_path) as client:
        assert len(resources(client.get(SEARCH, params={"patient.identifier": r"a\,b"}))) == 2


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"source_id_column": "person_id"}, {}),
        ({}, {"fhir": "export"}),
        (
            {"fhir": "a", "fhir_base": "https://a.example.org"},
            {"fhir": "b", "fhir_base": "https://b.example.org"},
        ),
    ],
)
def test_runs_with_different_kinds_of_id_are_never_mixed(tmp_path, older, newer):
    results = publish_small(tmp_path / "r.duckdb", settings=older)
    publish_small(results, "b", phecodes=["496"], settings=newer)
    with serving(results, tmp_path) as client:
        valid(client.get(f"{SEARCH}?patient=mrn-3"), 409)
        assert len(resources(client.get(f"{SEARCH}?patient=mrn-3&phenotype=496"))) == 1
        (listed,) = resources(client.get(f"{SEARCH}?phenotype=585.3&_count=1"))
        assert listed["subject"] == {"identifier": {"system": "urn:phenorisk:person-id", "value": "1"}}
        assert valid(client.get(f"{SEARCH}/{listed['id']}")) == listed


def test_after_a_pause_no_request_is_answered_from_a_withdrawn_run(cli, tmp_path, monkeypatch):
    results = publish_small(publish_small(tmp_path / "r.duckdb"), "b")

    async def runs_seen():
        async with open_reader(results_target(str(results))) as fetch:
            stored = store.Store(fetch, 0.1, {})
            await stored.catalogue()
            assert cli("runs", "rollback", "b", "--results", results).code == 0
            await asyncio.sleep(2 * store.FRESH_SECONDS)
            checking = asyncio.create_task(stored.catalogue())
            for _ in range(5):
                await asyncio.sleep(0)
            return [list((await one).by_run) for one in (stored.catalogue(), checking)]

    monkeypatch.setattr(store, "FRESH_SECONDS", 0.01)
    assert asyncio.run(runs_seen()) == [["a"], ["a"]]


def test_a_lost_connection_is_replaced(postgres_url, tmp_path):
    with serving(publish_small(postgres_url), tmp_path) as client, psycopg.connect(postgres_url) as other:
        before = resources(client.get(f"{SEARCH}?patient=mrn-3"))
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        assert other.execute(
            f"SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity WHERE {others}"
        ).rowcount
        assert resources(client.get(f"{SEARCH}?patient=mrn-3")) == before


def test_results_that_vanish_make_it_unready(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FRESH_SECONDS", 0)
    with serving(publish_small(tmp_path / "r.duckdb"), tmp_path) as client:
        assert client.get("/ready").status_code == 200
        (tmp_path / "r.duckdb").unlink()
        valid(client.get("/ready"), 503)
        valid(client.get(f"{SEARCH}?patient=mrn-3"), 503)
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("?pateint=mrn-1", 400),
        ("?patient=", 400),
        ("?patient=a&subject=b", 400),
        ("?patient=a,b", 400),
        ("?patient.identifier=a,b", 400),
        ("?patient=a%00", 400),
        ("?subject=Group/1", 400),
        ("?patient=https://other.example.org/fhir/Patient/1", 400),
        ("?patient.identifier=urn:ssn|1", 400),
        ("?_count=-1", 400),
        ("?_after=x", 400),
        ("/unknown", 404),
        ("/a/b", 404),
    ],
)
def test_refused_searches(client, url, status):
    valid(client.get(SEARCH + url), status)


def test_nothing_can_be_written(client):
    valid(client.post(SEARCH, json={}), 405)


def test_every_extension_and_definition_that_is_named_is_served(client):
    listed = resources(client.get(f"{SEARCH}?phenotype=496&_count=200"))
    urls = {extension["url"] for one in listed for extension in one["extension"]}
    assessment = valid(client.get("/fhir/metadata"))["rest"][0]["resource"][0]
    urls |= {
        one["definition"]
        for one in assessment["searchParam"] + assessment["operation"]
        if "definition" in one
    }
    assert len(urls) == 10
    for url in urls:
        definition = valid(client.get(url))
        assert definition["url"] == url
        assert resources(client.get(url.rpartition("/")[0], params={"url": url})) == [definition]


def test_a_public_client_library(small, tmp_path):
    with serving(small, tmp_path) as client:
        server = FHIRServer(None, f"{client.base_url}/fhir")
        server.session.headers.update(bearer(TOKEN))
        assert server.capabilityStatement.fhirVersion == "4.0.1"
        search = riskassessment.RiskAssessment.where({"patient": "mrn-20", "_count": "1"})
        found = list(search.perform_resources_iter(server))
        assert [one.prediction[0].outcome.coding[0].code for one in found] == ["496", "585.3"]
        assert riskassessment.RiskAssessment.read(found[1].id, server).as_json() == found[1].as_json()


def test_export_gives_what_the_server_gives(cli, location, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "PAGE_ROWS", 7)
    publish_small(location, ids={1: "twin", 2: "twin"})
    publish_small(location, "b", phecodes=["496"], base=100.0)
    with serving(location, tmp_path) as client:
        options = ["--results", location, "--public-url", client.base_url, "--out", "a.ndjson", "--json"]
        done = cli("export", *options).json
        lines = Path("a.ndjson").read_text().splitlines()
        assert list(map(json.loads, lines)) == resources(client.get(SEARCH))
    assert (done["resources"], done["without_patient_id"], done["runs"]) == (40, 2, ["a", "b"])
    assert stat.S_IMODE(Path("a.ndjson").stat().st_mode) == 0o600
    RiskAssessment.model_validate_json(lines[-1])
    assert cli("export", "a", "--phenotype", "copd", *options).json["resources"] == 20
    assert values(json.loads(Path("a.ndjson").read_text().splitlines()[0]))["score"] == 0
    for wrong in (["c"], ["--phenotype", "185"], ["--out", "missing/a.ndjson"], ["--out", "r.duckdb"]):
        assert cli("export", *options, *wrong).code == 2


@pytest.mark.parametrize("write", [population.write_csv, population.write_duckdb])
def test_a_table_may_link_people_to_patient_ids(tmp_path, write):
    people = population.random_people(1, 60)

    def run(name, links):
        link = pa.table({"person_id": [p.id for p, _ in links], "fhir_id": [id_ for _, id_ in links]})
        omop = write(population.omop_tables(people) | {"Patient_Link": link}, tmp_path / name)
        return run_site(tmp_path, {"omop": omop}, source_id_table="patient_link", source_id_column="fhir_id")

    links = [(person, f"e{number}") for number, person in enumerate(people[1:])]
    rows = published.sql("SELECT person_id, source_id FROM phenorisk_person", run("a.duckdb", links * 2))
    assert {row["person_id"]: row["source_id"] for row in rows} == {people[0].id: None} | {
        p.id: i for p, i in links
    }
    with pytest.raises(InputError, match="a second fhir_id"):
        run("b.duckdb", [*links, (people[1], "other")])
