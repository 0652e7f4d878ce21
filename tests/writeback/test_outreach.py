import csv
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from tests import published, site
from tests.population import AS_OF, CODE, CODES, Person
from tests.site import PEOPLE

DAY = date(2023, 6, 1)
EVERYTHING = [
    (known, DAY) for known in CODES if known.code not in ("N18.3", "N18.31", "N18.2", "I12.9", "585.9")
]
HIGHEST = Person(-(2**62) - 1, events=EVERYTHING, visits=[date(2024, 1, 5), date(2024, 6, 1)])
SINCE_DEAD = Person(5, events=EVERYTHING, death=date(2024, 3, 5))
DIAGNOSED = Person(6, events=[*EVERYTHING, (CODE["N18.3"], DAY)])
FORMULA = '=HYPERLINK("x")'


def cohorts(**members):
    rows = [(int(name[1:]), person.id, DAY) for name, people in members.items() for person in people]
    return pa.table(
        list(zip(*rows, strict=True)), ["cohort_definition_id", "subject_id", "cohort_start_date"]
    )


def age(person):
    return AS_OF.year - person.birth.year - ((person.birth.month, person.birth.day) > (2, 29))


def test_limits_choose_rows_and_change_no_score(cli):
    site.settings_file()
    site.load(cohort=cohorts(c1=PEOPLE[:300], c2=PEOPLE[200:600], c3=PEOPLE[::3]))
    whole, everyone = cli("run", "--json").json["phenotypes"][0], published.current()
    limits = "--min-age 60 --max-age 75 --include-cohort 1 --include-cohort 2 --exclude-cohort 3"
    limited = cli("run", *limits.split(), "--json").json["phenotypes"][0]
    wanted = {p.id for number, p in enumerate(PEOPLE[:600]) if number % 3 and 60 <= age(p) <= 75}
    rows = published.current()
    assert rows == {key: row for key, row in everyone.items() if key[1] in wanted}
    assert limited["scorecard_id"] == whole["scorecard_id"]
    assert limited["scored"] == sum(row["status"] == "scored" for row in rows.values()) > 20
    for table in ("phenorisk_reason", "phenorisk_related"):
        found = published.sql(
            f"SELECT person_id FROM {table} JOIN phenorisk_run_scorecard USING (run_id) WHERE is_current"
        )
        assert found and {row["person_id"] for row in found} <= wanted


def test_a_half_loaded_exclusion_cohort_stops_the_run(cli):
    site.settings_file(exclude_cohort=[3])
    site.load(cohort=cohorts(c3=PEOPLE[:400]))
    assert cli("run").code == 0
    site.load(cohort=cohorts(c3=PEOPLE[:200]))
    assert (stopped := cli("run")).code == 3 and "cohort_lost: 3" in stopped.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--min-age 70 --max-age 60", "leaves nobody"),
        ("--min-age 140", "Nobody is within"),
        ("--exclude-cohort 9", "no rows of cohort 9"),
        ("--exclude-cohort 1 --fhir omop", "need --omop"),
    ],
)
def test_limits_that_cannot_be_meant(cli, arguments, message):
    site.settings_file()
    site.load(PEOPLE[:60], cohort=cohorts(c1=PEOPLE[:5]))
    assert (refused := cli("run", *arguments.split())).code == 2 and message in refused.err


def test_the_worklist(results, cli):
    def with_formula(table):
        return table.set_column(
            5, "person_source_value", [[FORMULA, *table["person_source_value"].to_pylist()[1:]]]
        )

    site.load([HIGHEST, SINCE_DEAD, DIAGNOSED, *PEOPLE], person=with_formula)
    run_id = cli("run", "--json").json["run_id"]
    assert "Do not act on it" in cli("worklist", "--phenotype", "ckd", "--top", "20").out
    header, *cells = openpyxl.load_workbook("worklist.xlsx").active.rows
    rows = [{name.value: cell.value for name, cell in zip(header, row, strict=True)} for row in cells]
    assert not any(cell.data_type == "f" for row in cells for cell in row)
    living = {person.id for person in [HIGHEST, *PEOPLE] if not person.death}
    ranked = sorted(
        (-row["score"], id_)
        for (_, id_), row in published.current(results).items()
        if row["status"] == "scored" and id_ in living
    )
    assert [row["person_id"] for row in rows] == [str(id_) for _, id_ in ranked[:20]]
    first = rows[0]
    assert (first["source_id"], first["verdict"], first["run_id"]) == (FORMULA, "not_validated", run_id)
    assert first["last_contact"] == datetime(2024, 1, 5)
    assert (
        first["related_diagnoses"] == "name of N17.9 (ICD10CM N17.9)"
        and first["reasons"].count("name of") == 5
    )
    assert Path("worklist.xlsx").stat().st_mode & 0o077 == 0
    cli("worklist", "--out", "list.csv")
    first = next(csv.DictReader(Path("list.csv").read_text("utf-8-sig").splitlines()))
    assert (first["source_id"], first["person_id"]) == (f"'{FORMULA}", str(HIGHEST.id))


def test_every_related_flag_has_its_codes(cli):
    site.settings_file(phenotype=["585.3", "496", "185"])
    site.load()
    cli("run")
    flagged = "SELECT phecode, person_id FROM phenorisk_current WHERE related_diagnosis AND status = 'scored'"
    named = published.sql("SELECT DISTINCT phecode, person_id FROM phenorisk_related ORDER BY 1, 2")
    assert named == published.sql(f"{flagged} ORDER BY 1, 2") and len({row["phecode"] for row in named}) == 3


def test_worklists_that_are_refused(cli):
    site.settings_file()
    site.load(PEOPLE[:60])
    cli("run", "--as-of", "last-record")
    assert "calendar date" in cli("worklist").err
    cli("run")
    for arguments in (
        ["--out", "phenorisk.duckdb"],
        ["--out", "no/list.csv"],
        ["--phenotype", "496"],
        ["--top", "0"],
    ):
        assert cli("worklist", *arguments).code == 2
    assert not Path("worklist.xlsx").exists()
