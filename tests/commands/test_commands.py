import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import replace
from datetime import date
from pathlib import Path

import duckdb
import pytest
import typer

import phenorisk
from phenorisk.cli.app import app
from phenorisk.scoring.scorecard import Packed, pack, unpack
from tests import population, published
from tests.population import AS_OF, CODE, Known, Person

DAY = date(2023, 6, 1)
HIGH = Person(
    -42,
    events=[
        (CODE[code], DAY)
        for code in (
            "I10",
            "861731",
            "6809",
            "2160-0",
            "N17.9",
            "94010",
            "E11.9",
            "M10.9",
            "76770",
            "29046",
            "2857-1",
            "N40.0",
        )
    ],
)
NOTE = Known("", "Saw the patient at home [bold]", "observation")
PEOPLE = [HIGH, Person(7, events=[(CODE["N18.31"], DAY)]), *population.random_people(2, 60)]


@pytest.fixture
def site(cli, tmp_path):
    """A published run, with the settings in phenorisk.toml."""
    population.write_parquet(population.omop_tables(PEOPLE), tmp_path / "omop")
    vectors = {code: [1, number / 50] for number, code in enumerate(population.random_vectors(0))}
    population.write_knowledge(tmp_path, vectors)
    settings = (
        f'embeddings = "vectors.parquet"\ncrosswalk = ["crosswalk.tsv"]\nas_of = {AS_OF}\nphenotype = [585.3]'
    )
    Path("phenorisk.toml").write_text(settings)
    return cli("run", "--omop", "omop", "--no-validate", "--json").json


def test_the_summary_counts_what_was_published(site):
    statuses = [row["status"] for row in published.current().values()]
    (summary,) = site["phenotypes"]
    assert (site["as_of"], summary["verdict"]) == (str(AS_OF), "not_validated")
    assert {status: summary[status] for status in set(statuses)} == {s: statuses.count(s) for s in statuses}


def test_an_option_beats_a_variable_which_beats_the_file(site, cli, monkeypatch):
    monkeypatch.setenv("PHENORISK_AS_OF", "20240101")
    assert cli("run", "--omop", "omop", "--json").json["as_of"] == "2024-01-01"
    assert cli("run", "--omop", "omop", "--as-of", "last-record", "--json").json["as_of"] is None


def test_the_index_date_defaults_to_the_day_after_the_events_end(site, cli):
    Path("phenorisk.toml").unlink()
    last = max(day for person in PEOPLE for _, day in person.events)
    done = cli("run", "--omop", "omop", "--phenotype", "ckd", "--embeddings", "vectors.parquet", "--json")
    assert (date.fromisoformat(done.json["as_of"]) - last).days == 1


def test_explain_from_the_source_adds_up_to_the_score(site, cli):
    found = cli("explain", "-42", "--omop", "omop", "--json").json
    assert found["person_id"] == "-42" and found["complete"]
    assert (
        sum(reason["contribution"] for reason in found["reasons"])
        == published.current()["585.3", -42]["score"]
    )
    by_code = {reason["code"]: reason["recorded_as"] for reason in found["reasons"]}
    assert len(by_code) == 12 and by_code["6809"] == ["RxNorm:6809", "RxNorm:861731"]
    assert (found["own_codes"], found["related_codes"]) == ([], ["ICD10CM:N17.9"])
    assert "Diagnosed by: ICD10CM:N18.31" in cli("explain", "7", "--omop", "omop").out


def test_explain_from_the_results_alone_gives_the_top_few(site, cli):
    whole = cli("explain", "-42", "--omop", "omop", "--json").json["reasons"]
    stored = cli("explain", "-42", "--phenotype", "ckd", "--results", "phenorisk.duckdb", "--json").json
    assert stored["reasons"] == [reason | {"recorded_as": []} for reason in whole[:5]]
    assert not stored["complete"] and "Give --omop" in cli("explain", "-42").out
    assert (
        "no score" in cli("explain", "99").err
        and "no scores for 496" in cli("explain", "7", "--phenotype", "496").err
    )


def test_explain_notices_a_changed_record_and_refuses_a_renumbered_one(site, cli):
    tables = population.omop_tables([replace(HIGH, events=HIGH.events[:1]), *PEOPLE[1:]])
    population.write_parquet(tables, Path("omop"))
    assert "the record has changed" in cli("explain", "-42", "--omop", "omop").out
    others = tables["person"]["person_source_value"][::-1]
    population.write_parquet(
        {"person": tables["person"].set_column(5, "person_source_value", others)}, Path("omop")
    )
    refused = cli("explain", "-42", "--omop", "omop")
    assert refused.code == 2 and "renumbered" in refused.err


def test_explain_shows_no_changed_record_when_nothing_identifies_the_person(site, cli):
    def load(people):
        tables = population.omop_tables(people)
        tables["person"] = tables["person"].drop_columns("person_source_value")
        population.write_parquet(tables, Path("omop"))

    load(PEOPLE)
    assert cli("run", "--omop", "omop", "--no-validate").code == 0
    assert cli("explain", "-42", "--omop", "omop", "--json").json["complete"]
    load([replace(HIGH, id=7), replace(PEOPLE[1], id=-42), *PEOPLE[2:]])
    refused = cli("explain", "-42", "--omop", "omop")
    assert (refused.code, refused.out) == (2, "") and "no identifier" in refused.err


def test_the_stored_scorecard_opens_whole_and_a_newer_or_damaged_one_does_not(site):
    (row,) = published.sql("SELECT scorecard_id, content, format_version FROM phenorisk_scorecard")
    packed = Packed(row["scorecard_id"], row["content"])
    assert pack(unpack(packed, row["format_version"])).scorecard_id == packed.scorecard_id
    with pytest.raises(phenorisk.InputError, match="Upgrade"):
        unpack(packed, row["format_version"] + 1)
    with pytest.raises(phenorisk.InputError, match="damaged"):
        unpack(replace(packed, content=packed.content[:-9]), row["format_version"])


def test_inspect_counts_what_maps_and_lists_what_does_not(site, cli):
    found = cli("inspect", "--omop", "omop", "--json").json
    events = [known for person in PEOPLE for known, _ in person.events]
    assert (found["people"], found["deaths"]) == (len(PEOPLE), sum(bool(person.death) for person in PEOPLE))
    assert (found["events"], found["events_resolved"]) == (len(events), sum(bool(k.features) for k in events))
    assert {row["code"]: row["events"] for row in found["unresolved"]} == {
        code: events.count(CODE[code]) for code in ("161", "Z00.00")
    }


@pytest.mark.parametrize(("people", "shown"), [(10, False), (11, True)])
def test_inspect_hides_free_text_that_few_people_share(cli, people, shown):
    tables = population.omop_tables([Person(id_, events=[(NOTE, DAY)] * 3) for id_ in range(people)])
    del tables["concept"]
    done = cli("inspect", "--omop", population.write_csv(tables, Path("omop")))
    assert done.code == 0 and (NOTE.code in done.out) == shown


def test_phenotype_search_and_show(site, cli):
    assert cli("phenotype", "search", "chronic", "kidney", "--json").json[0]["phecode"] == "585.3"
    shown = cli("phenotype", "show", "ckd", "--omop", "omop", "--json").json
    codes = {(row["vocabulary"], row["code"]): row for row in shown["codes"]}
    had = [{known.code for known, _ in person.events} for person in PEOPLE]
    assert codes["ICD10CM", "N18.31"]["people"] == sum("N18.31" in held for held in had)
    assert shown["people"] == sum(bool(held & {"N18.3", "N18.31", "N18.2", "I12.9", "585.9"}) for held in had)
    assert codes["ICD10CM", "Z94.0"]["history"] and codes["SNOMED", "431855005"]["people"] == 0
    assert re.search(r"ICD10CM +C61 +Malignant neoplasm of prostate", cli("phenotype", "show", "185").out)


def test_init_writes_every_setting_in_a_form_that_loads(cli):
    assert cli("init").code == 0 and cli("init").code == 2
    assert phenorisk.load_settings().model_fields_set <= {"cache_dir", "name_encoder", "keep_runs"}
    uncommented = re.sub(r"^# (\w+ = )", r"\1", Path("phenorisk.toml").read_text(), flags=re.MULTILINE)
    assert tomllib.loads(uncommented).keys() == phenorisk.Settings.model_fields.keys()
    for name, value in tomllib.loads(uncommented).items():
        assert value == "" or name in phenorisk.Settings(**{name: value}).model_fields_set


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    children = getattr(command, "commands", None)
    return (
        [found for name in children for found in commands(children[name], (*path, name))]
        if children
        else [(path, command)]
    )


@pytest.mark.parametrize(("path", "command"), commands(), ids=[" ".join(path) for path, _ in commands()])
def test_every_command_has_an_example_and_every_option_is_a_setting(cli, path, command):
    assert f"phenorisk {' '.join(path)}" in cli(*path, "--help").out.partition("Example")[2]
    options = {parameter.name for parameter in command.params if parameter.param_type_name == "option"}
    assert options - {"config", "as_json"} <= phenorisk.Settings.model_fields.keys()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, phenorisk.cli.app; print(*{'numpy', 'pyarrow', 'pydantic', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_python_api(site):
    settings = phenorisk.load_settings(omop=Path("omop"), phenotype=["copd"])
    assert [summary.phecode for summary in phenorisk.run(settings).phenotypes] == ["496"]
    rows = phenorisk.query(
        settings, "SELECT score FROM phenorisk_current WHERE phecode = $1 AND person_id = -42", ["496"]
    )
    assert rows["score"].to_pylist() == [phenorisk.explain(settings, -42).score]
    assert phenorisk.inspect(settings).people == len(PEOPLE)


def test_the_demo_ignores_the_sites_settings_and_its_suggestions_work(cli, monkeypatch):
    monkeypatch.setenv("PHENORISK_RESULTS", "real.duckdb")
    monkeypatch.setenv("PHENORISK_MAX_STEPS", "10")
    done = cli("demo", "--dir", "the demo", "--people", 3000)
    assert done.code == 0, done.err
    assert "SYNTHETIC" in done.out and not Path("real.duckdb").exists()
    with duckdb.connect("the demo/phenorisk.duckdb", read_only=True) as results:
        assert len(results.sql(re.search(r"SELECT.*?;", done.out, re.DOTALL)[0]).fetchall()) == 5
        assert results.sql(
            "SELECT count(DISTINCT (phecode, status)) FROM results.phenorisk_current"
        ).fetchall() == [(12,)]
        vocabularies = {
            row[0] for row in results.sql("SELECT vocabulary FROM results.phenorisk_weight").fetchall()
        }
    assert {"ICD10CM", "RxNorm", "LOINC", "CPT4"} <= vocabularies
    explained = cli(*shlex.split(re.search(r"phenorisk (explain .*)", done.out)[1]), "--json").json
    assert explained["complete"] and explained["percentile"] > 99


def test_a_note_that_mentions_a_url_is_stored_as_text(site, cli, monkeypatch):
    note = "For the board. Policy: https://intranet.example.org/risk"
    monkeypatch.setenv("PHENORISK_REPORT_NOTE", note)
    done = cli("run", "--omop", "omop", "--no-validate")
    assert done.code == 0, done.err
    assert note in published.sql("SELECT settings FROM phenorisk_run ORDER BY run_number")[-1]["settings"]
