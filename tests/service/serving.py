"""A real server on loopback, and a small published site for it to serve."""

import json
import random
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import httpx
import pyarrow as pa
from fhir.resources.R4B import get_fhir_model_class

import phenorisk
from phenorisk.results import tables
from phenorisk.results.publish import publish
from phenorisk.results.target import results_target, writing
from phenorisk.service.server import listening
from tests import population
from tests.results.runs import batches, rows_of, run_of

TOKEN = "a-token-for-the-tests"
SEARCH, SCORE = "/fhir/RiskAssessment", "/fhir/RiskAssessment/$score"
HOOK = "/cds-services/phenorisk-patient-view"
TODAY = date.today()


@contextmanager
def serving(results, folder, **settings):
    """A client that holds the API token."""
    defaults = {"port": 0, "api_token": TOKEN, "audit_log": folder / "audit.jsonl", "preload": "none"}
    with listening(phenorisk.Settings(results=str(results), **defaults | settings)) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        while thread.is_alive() and not server.uvicorn.started:
            time.sleep(0.005)
        try:
            with httpx.Client(base_url=server.url, headers=bearer(TOKEN), trust_env=False) as client:
                yield client
        finally:
            server.uvicorn.should_exit = True
            thread.join()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def valid(response, status=200):
    """The resource, which fhir.resources accepts."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/fhir+json"
    found = response.json()
    assert (found["resourceType"] == "OperationOutcome") == (status >= 400)
    get_fhir_model_class(found["resourceType"]).model_validate(found)
    return found


def resources(response):
    return [entry["resource"] for entry in valid(response).get("entry", [])]


def values(resource):
    """What a RiskAssessment says, by plain names."""
    prediction = resource["prediction"][0]
    found = {"phecode": prediction["outcome"]["coding"][0]["code"], "contribution": {}}
    for extension in resource["extension"]:
        name = extension["url"].rpartition("/phenorisk-")[2]
        if name == "contribution":
            code, amount = extension["extension"]
            found[name][code["valueCoding"]["code"]] = amount["valueDecimal"]
        else:
            (found[name],) = (value for key, value in extension.items() if key != "url")
    return found | {
        "probability": prediction.get("probabilityDecimal"),
        "date": resource["occurrenceDateTime"],
    }


def audited(folder):
    return [json.loads(line) for line in (folder / "audit.jsonl").read_text().splitlines()]


def thresholds(scorecard_id, phecode, ppv_by_percentile):
    """Rows of phenorisk_validation, each interval reaching 0.05 to either side."""
    rows = [(scorecard_id, phecode, "horizon_days", "all", 1096.0, None, None, None)]
    for percentile, ppv in ppv_by_percentile.items():
        whose = (scorecard_id, phecode)
        rows.append((*whose, "ppv", f"percentile>={percentile}", ppv, ppv - 0.05, ppv + 0.05, 100))
        rows.append(
            (*whose, "threshold_percentile", f"percentile>={percentile}", percentile, None, None, None)
        )
    return rows


def publish_small(location, run_id="a", as_of=TODAY, ids=None, settings=None, **options):
    """People 1 to 20 are mrn-1 to mrn-20, at percentiles 0 to 95."""
    options = {"phecodes": ("585.3", "496"), "people": range(1, 21), "verdict": "validated"} | options
    rows = rows_of(**options)
    if ids:
        people = [(person, ids.get(person, f"mrn-{person}"), as_of, False) for person in options["people"]]
        rows["phenorisk_person"] = batches(tables.PERSON, people)
    validation = thresholds("card 585.3", "585.3", {50: 0.12, 75: 0.2, 90: 0.4})
    rows["phenorisk_validation"] = batches(tables.VALIDATION, validation)
    run = replace(run_of(run_id, as_of), settings=json.dumps(settings or {}))
    publish(results_target(str(location)), run, rows)
    return location


def random_vectors(codes=None):
    """All positive, so that every code is a feature of every phenotype but its own."""
    rng, usual = random.Random(0), population.random_vectors(0)
    return {code: [rng.randint(1, 64) / 64 for _ in range(6)] for code in [*usual, *sorted(codes or ())]}


def run_site(folder, source, vectors=None, **settings):
    """A real run on the test vocabulary, with random vectors."""
    _, vectors, _, crosswalk = population.write_knowledge(folder, vectors or random_vectors())
    mapped = ["SNOMED\t38341003\tPhecode\t401.1", "SNOMED\t44054006\tPhecode\t250.2"]
    crosswalk.write_text("\n".join([crosswalk.read_text(), *mapped]))
    defaults = {"phenotype": population.PHECODES, "as_of": population.AS_OF, "no_validate": True}
    defaults |= {"results": folder / "results.duckdb", "report": folder / "report.html"}
    given = phenorisk.Settings(embeddings=vectors, crosswalk=[crosswalk], **source, **defaults | settings)
    phenorisk.run(given)
    return given.results


def declare_validated(results, phecode, ppv_by_percentile):
    """Random vectors validate nothing, so the verdict is put there by hand."""
    with writing(results_target(str(results))) as session:
        sql = "SELECT run_id, scorecard_id FROM phenorisk_run_scorecard WHERE phecode = $1 AND is_current"
        run_id, scorecard_id = session.execute(sql, phecode).to_pylist()[0].values()
        session.execute("UPDATE phenorisk_scorecard SET verdict = 'validated' WHERE phecode = $1", phecode)
        rows = batches(tables.VALIDATION, thresholds(scorecard_id, phecode, ppv_by_percentile))
        session.load(tables.TABLES["phenorisk_validation"], iter([pa.Table.from_batches(rows)]), run_id, 0)
