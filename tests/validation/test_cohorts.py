"""Who is a case and who is a control, checked person by person against the rules."""

from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pytest

from tests.population import CODE, Known, Person, omop_tables, write_postgres
from tests.published import sql
from tests.validation.simulation import (
    CKD,
    END,
    EVERYDAY,
    MARKER,
    START,
    attrition,
    figures,
    site,
    write_site,
)

DIAGNOSED = date(2016, 7, 1)
TRANSPLANT = Known("ICD10CM", "Z94.0", "observation")


def regular(id_, *events, **changes):
    yearly = [(MARKER, date(year, 3, 1)) for year in range(2008, 2024)]
    return replace(Person(id_, periods=[(START, END)], events=[*yearly, *events]), **changes)


def matched_sets(results="phenorisk.duckdb"):
    sets = defaultdict(list)
    for row in sql("SELECT * FROM phenorisk_match ORDER BY role", results):
        sets[row["matched_set"]].append((row["person_id"], row["index_date"]))
    return list(sets.values())


def first_ckd(person):
    return min((when for known, when in person.events if known == CKD), default=date.max)


@pytest.fixture(scope="module")
def people():
    made = site(seed=5, people=900, odds=3)
    for person in made[::7]:
        person.events.append((CODE["N17.9"], person.periods[0][1]))
    return made


def test_each_rule_of_the_attrition_table(cli, tmp_path):
    again = (CKD, DIAGNOSED + timedelta(90))
    people = [
        *(regular(i, (CKD, DIAGNOSED), again) for i in range(20)),
        regular(20, (CKD, DIAGNOSED), (CODE["585.9"], DIAGNOSED)),  # two codes, but one date
        regular(21, (TRANSPLANT, DIAGNOSED), again),
        regular(22, (CKD, None), (CKD, DIAGNOSED), again),
        regular(23, (CKD, DIAGNOSED), again, periods=[(START, date(2015, 1, 1)), (date(2017, 1, 1), END)]),
        regular(24, (CKD, DIAGNOSED), again, periods=[(DIAGNOSED - timedelta(180 + 364), END)]),
        regular(25, (CKD, DIAGNOSED), again, periods=[(DIAGNOSED - timedelta(180 + 365), END)]),
        regular(26, (CKD, DIAGNOSED), again, birth=date(1947, 12, 31)),
        regular(27, (CKD, END), (CKD, END + timedelta(9))),
        *(regular(i) for i in range(100, 103)),
    ]
    assert cli(*write_site(people, tmp_path), "--two-dates", "--write-cohorts").code == 0
    assert attrition() == {
        "people": 31,
        "with a code of the phenotype": 27,
        "coded on two distinct dates": 25,
        "not first seen as past history, or undated": 24,
        "under observation when diagnosed": 23,
        "undiagnosed at the index date": 23,
        "with enough history at the index date": 22,
        "matched to a control": 21,
    }
    assert figures()["unmatched_cases", "all"]["n"] == 1
    # Person 27 is diagnosed later, and is a fair control until then.
    assert {id_ for members in matched_sets() for id_, _ in members[1:]} == {27, 100, 101, 102}


def test_controls_come_from_the_risk_set(cli, tmp_path, people):
    assert cli(*write_site(people, tmp_path), "--write-cohorts").code == 0
    sets, later_cases = matched_sets(), 0
    assert len(sets) > 150
    for (case_id, index), *controls in sets:
        case, diagnosed = people[case_id], first_ckd(people[case_id])
        assert index == diagnosed - timedelta(180)
        assert 1 <= len(controls) == len(set(controls)) <= 4
        for control_id, control_index in controls:
            control = people[control_id]
            assert (control_index, control.sex) == (index, case.sex)
            assert abs(control.birth.year - case.birth.year) <= 2
            assert diagnosed <= control.periods[0][1]
            assert diagnosed < min(first_ckd(control), control.death or date.max)
            later_cases += first_ckd(control) < date.max
    assert later_cases > 20


def test_the_papers_controls_are_one_each_and_never_in_the_exclusion_range(cli, tmp_path, people):
    assert cli(*write_site(people, tmp_path), "--write-cohorts", "--method", "paper").code == 0
    sets = matched_sets()
    assert len({control for _, (control, _) in sets}) == len(sets) > 50
    for (case, index), (control, _) in sets:
        assert index == date(first_ckd(people[case]).year, 1, 1)
        codes = {known for known, _ in people[control].events}
        assert MARKER in codes  # at least one diagnosis
        assert codes.isdisjoint({CKD, CODE["N17.9"]})


def test_the_papers_survival_is_six_years_from_the_index_among_the_typical(cli, tmp_path):
    def case(id_, death=None, **changes):
        extra = [(known, date(2015, 1, 1)) for known in EVERYDAY[: id_ % 8]]
        return regular(id_, (CKD, DIAGNOSED), *extra, death=death, **changes)

    people = [case(i, date(2018, 1, 1) if i % 8 >= 6 else date(2023, 6, 1)) for i in range(80)]
    people += [case(80, sex="male"), case(81, birth=date(1951, 6, 15))]
    lately = [(MARKER, START), *((known, END - timedelta(9)) for known in EVERYDAY[:8])]
    people += [regular(i, *lately) for i in range(100, 200)]
    assert cli(*write_site(people, tmp_path), "--method", "paper").code == 0
    found = figures()
    assert (found["survival_cases", "all"]["n"], found["deaths", "all"]["n"]) == (80, 20)
    last = sql(
        "SELECT quartile, max(day) AS day, min(survival) AS s FROM phenorisk_survival GROUP BY 1 ORDER BY 1"
    )
    assert [(row["day"], row["s"]) for row in last[:3]] == [(2191, 1.0)] * 3
    assert last[3]["day"] == 730


def test_the_landmark_counts_deaths_as_no_diagnosis_and_weights_for_leavers(cli, tmp_path, monkeypatch):
    """Of 1,000 at risk, 100 are diagnosed and 100 die; 400 leave; 60 who stay are diagnosed."""
    monkeypatch.setenv("PHENORISK_LANDMARK", "2015-01-01")
    monkeypatch.setenv("PHENORISK_HORIZON_YEARS", "3")
    kinds = [
        (100, [(CKD, date(2015, 6, 1))], {}),
        (100, [], {"death": date(2015, 7, 1)}),
        (400, [], {"periods": [(START, date(2016, 1, 1))]}),
        (60, [(CKD, date(2017, 1, 1))], {}),
        (340, [(CKD, date(2018, 1, 1))], {}),
        (50, [(CKD, date(2014, 12, 31))], {}),
    ]
    listed = [kind for count, *kind in kinds for _ in range(count)]
    people = [regular(id_, *events, **changes) for id_, (events, changes) in enumerate(listed)]
    for person in [*people[:50], *people[660:710]]:
        person.events.append((EVERYDAY[0], date(2014, 1, 1)))
    people += [regular(2000 + i, *[(EVERYDAY[0], date(2022, 1, 1))] * (i < 5)) for i in range(50)]
    for person in people[-50:]:
        person.periods = [(date(2020, 1, 1), END)]
    for person in people[200:600]:
        person.events = person.events[:8]
    assert cli(*write_site(people, tmp_path)).code == 0
    found = {key: row["value"] for key, row in figures().items()}
    assert (found["landmark_people", "all"], found["landmark_cases", "all"]) == (1000, 160)
    # None of the 100 with the drug leave, so the 350 others who stay stand in for 750.
    cases = 100 + 60 * 750 / 350
    assert (found["landmark_left", "all"], found["incidence", "all"]) == (400, pytest.approx(cases / 1000))
    assert found["alerts_per_1000", "percentile>=90"] == pytest.approx(100)
    assert found["ppv", "percentile>=90"] == pytest.approx(50 / 100)
    assert found["sensitivity", "percentile>=90"] == pytest.approx(50 / cases)


def test_a_sampled_landmark_keeps_the_true_frequency(cli, planted, monkeypatch):
    assert cli(*planted).code == 0
    whole = figures()
    monkeypatch.setattr("phenorisk.scoring.validation.landmark.MOST_PEOPLE", 1500)
    monkeypatch.setenv("PHENORISK_MAX_CASES", "200")
    assert cli(*planted).code == 0
    sampled = figures()
    assert attrition()["drawn at random"] == 200
    assert sampled["incidence", "all"]["n"] < whole["incidence", "all"]["n"] / 2
    for key in (("incidence", "all"), ("ppv", "percentile>=90")):
        assert sampled[key]["ci_low"] < whole[key]["value"] < sampled[key]["ci_high"]


def cohort_table(rows):
    names = ["cohort_definition_id", "subject_id", "cohort_start_date"]
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])


def test_cases_from_a_cohort_table_and_cohorts_written_back_on_postgres(
    cli, tmp_path, postgres_url, monkeypatch
):
    people = [regular(i, *[(CKD, date(2012, 1, 1))] * (i in (0, 99))) for i in range(100)]
    entries = [(7, i, DIAGNOSED + timedelta(later)) for i in (*range(30), 555) for later in (400, 0)]
    write_postgres(omop_tables(people), postgres_url)
    theirs = cohort_table([*entries, (8, 50, DIAGNOSED)])
    theirs = theirs.append_column("cohort_end_date", theirs["cohort_start_date"])
    write_postgres({"cohort": theirs}, postgres_url, "results")
    arguments = [
        *write_site(people, tmp_path),
        "--omop",
        postgres_url,
        "--cohort",
        "ckd=7",
        "--write-cohorts",
    ]
    assert "set cohort_schema" in cli(*arguments).err
    monkeypatch.setenv("PHENORISK_COHORT_SCHEMA", "results")
    for _ in range(2):
        assert cli(*arguments).code == 0

    flow = attrition(postgres_url)
    assert (flow["in the site's cohort"], flow["undiagnosed at the index date"]) == (30, 29)
    written = sql("SELECT * FROM phenorisk_cohort JOIN cohort USING (cohort_definition_id)", postgres_url)
    assert {row["cohort_definition_id"] for row in written} == set(range(2_000_000_001, 2_000_000_005))
    assert {row["cohort_start_date"] for row in written} == {DIAGNOSED - timedelta(180)}
    assert {row["subject_id"] for row in written if row["role"] == "case"} == set(range(1, 30))
    assert {row["subject_id"] for row in written if row["role"] == "control"} <= set(range(30, 99))
    assert sql("SELECT count(*) AS n FROM cohort WHERE cohort_definition_id < 9", postgres_url) == [{"n": 63}]


def test_under_paper_a_cohort_confirms_the_code(cli, tmp_path):
    people = [regular(i, *[(CKD, DIAGNOSED)] * (i < 40)) for i in range(100)]
    registry = {"cohort": cohort_table([(7, i, date(2019, 5, 5)) for i in range(10, 50)])}
    assert cli(*write_site(people, tmp_path, tables=registry), "--cohort", 7, "--method", "paper").code == 0
    assert (attrition()["with a code of the phenotype"], attrition()["in the site's cohort"]) == (40, 30)


def test_no_deaths_no_periods_and_last_record_are_stated_outcomes(cli, tmp_path, people):
    bare = [replace(person, death=None, periods=[]) for person in people]
    summary = cli(*write_site(bare, tmp_path), "--as-of", "last-record", "--json").json
    assert "after they were first observed" in summary["landmark"]
    assert summary["phenotypes"][0]["concordance"] > 0.55
    assert "No survival analysis: the source records no deaths." in summary["phenotypes"][0]["notes"]
    assert sql("SELECT * FROM phenorisk_survival") == []


@pytest.mark.parametrize("method", ["standard", "paper", "tuned"])
def test_cases_of_whom_none_can_be_used_give_no_number(cli, tmp_path, method):
    people = [regular(i, *[(CKD, None)] * (i < 25)) for i in range(30)]
    (found,) = cli(*write_site(people, tmp_path), "--method", method, "--json").json["phenotypes"]
    assert (found["verdict"], found["concordance"], found["auc_gain"]) == ("too_few_cases", None, None)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--cohort", "seven"], "PHENOTYPE=ID"),
        (["--cohort", "7", "--phenotype", "copd"], "PHENOTYPE=ID"),
        (["--cohort", "copd=7"], "not among the run's phenotypes"),
        (["--cohort", "7", "--cohort", "ckd=8"], "two cohorts"),
        (["--cohort", "9"], "no rows of cohort 9"),
        (["--choose-k", "--method", "tuned"], "--choose-k is for"),
        (["--no-validate", "--write-cohorts"], "Leave out --no-validate"),
        (["--report", "absent/report.html"], "Cannot write the report"),
        (["--report", "vectors.parquet"], "ends in .html"),
        (["--config", "late.toml"], "earlier landmark"),
    ],
)
def test_refusals(cli, tmp_path, more, message):
    (tmp_path / "late.toml").write_text("landmark = 2023-06-01")
    people = [regular(i, *[(CKD, DIAGNOSED)] * (i < 25)) for i in range(30)]
    done = cli(*write_site(people, tmp_path, tables={"cohort": cohort_table([(7, 1, START)])}), *more)
    assert done.code == 2
    assert message in " ".join(done.err.split())
    assert not (tmp_path / "phenorisk.duckdb").exists()


def test_deaths_just_after_observation_ends_are_not_passed_over_in_silence(cli, tmp_path, people):
    late = [replace(person, death=person.death and person.death + timedelta(9)) for person in people]
    (summary,) = cli(*write_site(late, tmp_path), "--json").json["phenotypes"]
    assert figures()["deaths_just_after_leaving", "all"]["n"] > 50
    assert any("Extend observation periods" in note for note in summary["notes"])
