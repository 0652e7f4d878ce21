import json
from pathlib import Path

import pytest

from tests import population, published
from tests.fhir.samples import coding, concept, condition, encounter, ndjson, order, patient, to

OPTIONS = ("--as-of", "2021-01-01", "--phenotype", "ckd", "--no-validate")


@pytest.fixture
def knowledge(tmp_path):
    theirs = {"subject": to("Patient/q")}
    Path("site.ndjson").write_bytes(
        ndjson(
            patient(),
            patient("q"),
            encounter(),
            condition(),
            condition(id_="note") | {"code": {"text": "Lives with Zebedee"}},
            order(medicationCodeableConcept=concept("RxNorm:861007")),
            encounter("f", **theirs),
            condition("urn:site:KID3", "d", **theirs),
            condition("SNOMED:999000001", "e", **theirs),
        )
    )
    return population.write_knowledge(tmp_path, dict.fromkeys(population.random_vectors(0), (1.0, 0.0)))


def statuses():
    return {row["source_id"]: row["status"] for row in published.sql("FROM phenorisk_current")}


def test_inspect_shows_the_gap_and_hides_free_text(cli, knowledge):
    shown = cli("inspect", "--fhir", "site.ndjson", *knowledge, "--json")
    assert [shown.json[name] for name in ("people", "visits", "events", "events_resolved")] == [2, 2, 5, 2]
    gap = {(row["vocabulary"], row["code"]) for row in shown.json["unresolved"]}
    assert gap == {("urn:site", "KID3"), ("SNOMED", "999000001"), ("", "(hidden)")}
    assert "Zebedee" not in shown.out + cli("inspect", "--fhir", "site.ndjson").out


def test_explain_reads_one_person_from_the_source(cli, knowledge):
    assert cli("run", "--fhir", "site.ndjson", *knowledge, *OPTIONS).code == 0
    (row,) = published.sql("SELECT person_id FROM phenorisk_person WHERE source_id = 'p'")
    found = cli("explain", row["person_id"], "--phenotype", "ckd", "--fhir", "site.ndjson", "--json").json
    assert found["complete"] and found["score"] == 2
    assert {reason["code"]: reason["recorded_as"] for reason in found["reasons"]} == {
        "I10": ["ICD10CM:I10"],
        "6809": ["RxNorm:861007"],
    }


@pytest.mark.parametrize("way", ["definition", "crosswalk", "athena"])
def test_a_code_that_no_map_has_can_be_made_to_count(cli, knowledge, way):
    assert cli("run", "--fhir", "site.ndjson", *knowledge, *OPTIONS).code == 0
    assert statuses() == {"p": "scored", "q": "scored"}
    options = []
    if way == "definition":
        Path("phenorisk.toml").write_text('[phenotypes.ckd.include]\n"urn:site" = ["KID3"]')
    elif way == "crosswalk":
        Path("local.tsv").write_text(
            "vocabulary_1\tcode_1\tvocabulary_2\tcode_2\nurn:site\tKID3\tICD10CM\tN18.3"
        )
        options = ["--crosswalk", "local.tsv"]
    else:
        Path("athena").mkdir()
        Path("athena/CONCEPT.csv").write_text(
            "concept_id\tvocabulary_id\tconcept_code\n1\tICD10CM\tN18.3\n2\tSNOMED\t999000001\n"
        )
        Path("athena/CONCEPT_RELATIONSHIP.csv").write_text(
            "concept_id_1\tconcept_id_2\trelationship_id\n1\t2\tMaps to\n"
        )
        options = ["--athena", "athena"]
    assert cli("run", "--fhir", "site.ndjson", *knowledge, *OPTIONS, *options).code == 0
    assert statuses() == {"p": "scored", "q": "diagnosed"}
    assert cli("phenotype", "show", "ckd", "--fhir", "site.ndjson", *options, "--json").json["people"] == 1


def test_a_run_on_an_unknown_code_system_names_the_remedy(cli, knowledge):
    Path("site.ndjson").write_bytes(ndjson(patient(), condition("urn:site:N183")))
    refused = cli("run", "--fhir", "site.ndjson", *knowledge, *OPTIONS)
    assert (
        refused.code == 2 and "urn:site, which is not known" in refused.err and "code_systems" in refused.err
    )


def test_a_typed_source_replaces_the_one_in_the_file(cli, knowledge):
    Path("phenorisk.toml").write_text('omop = "elsewhere"')
    assert cli("run", "--fhir", "site.ndjson", *knowledge, *OPTIONS).code == 0
    stored = json.loads(published.sql("SELECT settings FROM phenorisk_run")[0]["settings"])
    assert stored["fhir"] == "site.ndjson" and "omop" not in stored


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --omop or --fhir"),
        (["--fhir", "site.ndjson", "--omop", "."], "only one of"),
        (["--fhir", "absent"], "absent is neither a file"),
        (["--fhir", "site.ndjson", "--athena", "absent"], "does not exist"),
        (["--fhir", "site.ndjson", "--athena", "."], "no CONCEPT table"),
    ],
)
def test_a_wrong_source_is_refused(cli, knowledge, options, message):
    refused = cli("inspect", *options)
    assert refused.code == 2 and message in refused.err


def test_a_partial_source_is_not_scored_unless_the_settings_allow_it(cli, knowledge):
    Path("export").mkdir()
    Path("site.ndjson").rename("export/site.ndjson")
    Path("export/Condition.ndjson").touch()
    refused = cli("run", "--fhir", "export", *knowledge, *OPTIONS)
    assert refused.code == 2 and "allow_partial" in refused.err and not Path("phenorisk.duckdb").exists()
    assert cli("phenotype", "show", "ckd", "--fhir", "export").code == 0
    Path("phenorisk.toml").write_text("allow_partial = true")
    assert cli("run", "--fhir", "export", *knowledge, *OPTIONS).code == 0


def test_inspect_hides_free_text_under_a_standard_system(cli):
    typed = {"coding": [coding("SNOMED", "Lives with Zebedee") | {"display": "Zebedee"}]}
    Path("site.ndjson").write_bytes(ndjson(patient(), condition() | {"code": typed}))
    shown = cli("inspect", "--fhir", "site.ndjson", "--json")
    assert shown.json["unresolved"] and "zebedee" not in shown.out.lower()
