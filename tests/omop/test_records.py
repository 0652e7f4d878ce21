"""What the reader makes of the rows that real sites send."""

from datetime import date, timedelta

import numpy as np
import pytest

from phenorisk.pipeline.extract import extract, site_vocabulary
from phenorisk.pipeline.settings import load_settings
from phenorisk.records.data_end import last_busy_day
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import codes_in
from phenorisk.vocabularies.terminology import Terminology

HEADERS = {
    "person": "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth",
    "death": "person_id,death_date",
    "observation_period": "person_id,observation_period_start_date,observation_period_end_date",
    "condition_occurrence": "person_id,condition_start_date,condition_concept_id,condition_source_concept_id,"
    "condition_source_value",
    "drug_exposure": "person_id,drug_exposure_start_date,drug_concept_id,drug_source_value",
    "observation": "person_id,observation_date,observation_concept_id,observation_source_value,"
    "value_as_concept_id",
    "measurement": "person_id,measurement_date,measurement_source_value,value_as_number,range_low,range_high",
    "concept": "concept_id\tconcept_name\tvocabulary_id\tconcept_class_id\tstandard_concept\tconcept_code",
    "concept_relationship": "concept_id_1\tconcept_id_2\trelationship_id\tinvalid_reason",
    "concept_ancestor": "ancestor_concept_id\tdescendant_concept_id\tmin_levels_of_separation",
}
CONCEPTS = [
    '1\t"Chronic kidney disease\tSNOMED\t\tS\t709044004',
    "2\tNA\tICD10CM\t\t\tN18.9",
    '3\t5" prostate cancer\tSNOMED\t\tS\t399068003',
    "4167217\tFamily history of clinical finding\tSNOMED\t\tS\t416471007",
    "16\tDisease suspected\tSNOMED\t\tS\t41769001",
    "17\tSmoker\tSNOMED\t\tS\t77176002",
    "18\tKidney, stage 3\tOurs\t\t\tK3",
    "19\tStadium 3\tICD10GM\t\t\tN18.83",
    "5\tmetformin\tRxNorm\tIngredient\tS\t6809",
    "6\tmetformin 500 MG\tRxNorm\tClinical Drug Comp\tS\t316256",
    "7\tmetformin tablet\tRxNorm Extension\tClinical Drug\tS\tOMOP7",
    "8\ta pack\tNDC\t\t\t00002751001",
    "9\tmetformin\tATC\t\tC\tA10BA02",
    "10\tcombinations\tATC\t\tC\tA10BD",
    "11\tglipizide\tRxNorm\tIngredient\tS\t4821",
    "12\tglipizide tablet\tRxNorm\tClinical Drug\tS\t310488",
    "13\tCreatinine\tLOINC\t\tS\t2160-0",
    "14\tCreatinine\tLOINC\t\t\tLP14355-9",
    "15\tQuantitative\tLOINC\t\t\tLP7753-9",
]
RELATIONSHIPS = [
    "2\t1\tMaps to\t",
    "1\t2\tMapped from\t",
    "8\t7\tMaps to\t",
    "8\t12\tMaps to\tD",
    "7\t6\tConsists of\t",
    "6\t5\tRxNorm has ing\t",
    "9\t5\tATC - RxNorm pr lat\t",
    "5\t1\tHas CI\t",
    "13\t14\tHas component\t",
    "13\t15\tHas scale type\t",
]


@pytest.fixture
def read(tmp_path):
    def snapshot(settings=None, **tables):
        (tmp_path / "omop").mkdir()
        for name, rows in ({"person": ["1,8507,1950,6,15"], "condition_occurrence": []} | tables).items():
            (tmp_path / "omop" / f"{name}.csv").write_text("\n".join([HEADERS[name], *rows]))
        return extract(load_settings(omop="omop", **settings or {}), tmp_path)

    return snapshot


def recorded(snapshot):
    """The codings of each event, in order of date."""
    events = snapshot.table("events", 0).sort_by("date")
    return [" ".join(map(str, snapshot.codes[i].code.codings)) for i in events["code_id"].to_pylist()]


def notes(snapshot):
    return {f"{note.table}: {note.rule}": note.rows for note in snapshot.manifest.notes}


def test_an_icd_source_code_comes_before_the_standard_concept(read):
    rows = [
        "1,2020-01-01,1,2,N189",
        "1,2020-01-02,1,1,n183",
        "1,2020-01-03,1,1,709044004",
        "1,2020-01-04,1,0,E850",
    ]
    rows += ["1,2020-01-05,0,0,5853", "1,2020-01-06,99,99,E850"]
    snapshot = read(condition_occurrence=rows, concept=CONCEPTS)
    both = ["ICD10CM:N18.9 SNOMED:709044004", "ICD10CM:N18.3 SNOMED:709044004"]
    assert recorded(snapshot) == [*both, "SNOMED:709044004", "SNOMED:709044004", "ICD9CM:585.3", ""]
    assert {use.code.route for use in snapshot.codes if not use.code.codings} == {
        "ambiguous: ICD9CM or ICD10CM"
    }
    assert {use.code.name for use in snapshot.codes} >= {"NA", '"Chronic kidney disease'}
    assert snapshot.folder.stat().st_mode & 0o777 == 0o700


def test_a_setting_gives_the_vocabulary_of_source_values(read):
    settings = {"source_vocabularies": {"condition_occurrence": "icd10"}}
    rows = ["1,2020-01-01,0,0,E850", "1,2020-01-02,0,0,CKD 3. See note"]
    assert recorded(read(settings, condition_occurrence=rows)) == ["ICD10:E85.0", ""]


def test_a_relatives_disease_is_not_the_patients_but_their_own_history_is(read):
    rows = ["1,2020-01-01,4167217,C61,3", "1,2020-01-02,4167217,Z80.42,3", "1,2020-01-03,1340204,,3"]
    snapshot = read(observation=[*rows, "1,2020-01-04,0,Z8546,0"], concept=CONCEPTS)
    family = "SNOMED:416471007"
    assert recorded(snapshot) == [family, f"ICD10CM:Z80.42 {family}", "SNOMED:399068003", "ICD10CM:Z85.46"]
    assert [use.code.codings for use in snapshot.codes if use.code.history] == [(("SNOMED", "399068003"),)]


def test_a_value_that_only_looks_like_icd_makes_no_diagnosis(read):
    snapshot = read(observation=["1,2020-01-01,16,C61,0", "1,2020-01-02,17,4019,0"], concept=CONCEPTS)
    assert recorded(snapshot) == ["SNOMED:41769001", "SNOMED:77176002"]


def test_icd_under_a_local_or_national_concept_is_still_icd(read):
    snapshot = read(condition_occurrence=["1,2020-01-01,0,18,N18.3", "1,2020-01-02,0,19,"], concept=CONCEPTS)
    assert recorded(snapshot) == ["ICD10CM:N18.3 Ours:K3", "ICD10:N18.8 ICD10GM:N18.83"]


def test_a_datetime_stands_in_for_a_missing_date(read, monkeypatch):
    header = "person_id,condition_start_date,condition_start_datetime,condition_source_value"
    monkeypatch.setitem(HEADERS, "condition_occurrence", header)
    snapshot = read(condition_occurrence=["1,,2025-03-01 10:00:00,I10", "1,2020-01-01,,I10"])
    assert snapshot.table("events", 0)["date"].to_pylist() == [date(2020, 1, 1), date(2025, 3, 1)]


def test_each_kind_of_imperfect_row_has_one_rule_and_a_count(read):
    snapshot = read(
        person=["1,8507,1950,,", "1,8507,1950,,", "2,8532,1960,2,31", "3,0,,,", "4,0,1970,1,1"],
        death=["1,2020-06-01", "1,2020-01-01", "4,"],
        condition_occurrence=[f"1,{day},0,0,N18.3" for day in ("", "1900-01-01", "2020-03-01", "2020-03-02")]
        + ["9,2020-01-01,0,0,I10", ",2020-01-01,0,0,I10"],
        drug_exposure=["2,,0,6809", "2,9999-12-31,0,6809"],
    )
    people = snapshot.table("people", 0).to_pydict()
    assert people["birth_date"] == [date(1950, 1, 1), date(1960, 2, 1)]
    assert people["death_date"] == [date(2020, 1, 1), None]
    assert snapshot.table("events", 0)["date"].to_pylist() == [date.min, date(2020, 3, 1)]
    assert notes(snapshot) == {
        "condition_occurrence: diagnosis with no date, or dated before birth: counts as prevalent only": 2,
        "condition_occurrence: left out: not a known person": 2,
        "condition_occurrence: left out: over 60 days after death": 1,
        "death: further row for one person: the earliest date counts": 1,
        "drug_exposure: left out: no date, or dated before birth": 2,
        "person: left out: dead, with no possible date of death": 1,
        "person: left out: no year of birth": 1,
        "person: only a year of birth: taken as 1 January": 2,
        "person: repeated row: counted once": 1,
    }


def test_periods_that_overlap_or_touch_are_joined(read):
    rows = [
        "1,2012-01-01,2012-12-31",
        "1,2010-01-01,2011-12-31",
        "1,2010-03-01,2010-04-01",
        "1,2013-01-02,2014-01-01",
    ]
    snapshot = read(
        person=["1,0,1950,1,1", "2,0,1950,1,1"],
        observation_period=[*rows, "2,2011-01-01,2011-01-01", "2,2015-01-01,2014-01-01"],
    )
    assert [tuple(map(str, row.values())) for row in snapshot.table("periods", 0).to_pylist()] == [
        ("0", "2010-01-01", "2012-12-31"),
        ("0", "2013-01-02", "2014-01-01"),
        ("1", "2011-01-01", "2011-01-01"),
    ]


def test_lab_results_are_flagged_against_their_range(read):
    values = ["0.5,0.6,1.2", "1.2,0.6,1.2", "2,,1.2", "2,0,0", ",0.6,1.2"]
    snapshot = read(measurement=[f"1,2020-01-0{day},2160-0,{value}" for day, value in enumerate(values, 1)])
    assert snapshot.table("events", 0)["flag"].to_pylist() == [1, 0, 2, 0, 0]


def test_the_sites_vocabulary_leads_to_ingredients_classes_components_and_phecodes(read):
    snapshot = read(
        condition_occurrence=["1,2020-01-01,1,0,"],
        drug_exposure=["1,2020-01-01,0,0002-7510-01", "1,2020-01-01,12,"],
        measurement=["1,2020-01-01,2160-0,,,"],
        concept=CONCEPTS,
        concept_relationship=RELATIONSHIPS,
        concept_ancestor=["11\t12\t2", "10\t12\t3", "10\t7\t3"],
    )
    links = snapshot.vocabulary.links
    ends = zip(codes_in(links, "_1"), links["relation"].to_pylist(), codes_in(links, "_2"), strict=True)
    assert {f"{a} {relation} {b}" for a, relation, b in ends} == {
        "ICD10CM:N18.9 maps_to SNOMED:709044004",
        "NDC:00002751001 maps_to RxNorm Extension:OMOP7",
        "RxNorm Extension:OMOP7 maps_to RxNorm:6809",
        "RxNorm:310488 maps_to RxNorm:4821",
        "RxNorm:6809 is_a ATC:A10BA02",
        "LOINC:2160-0 is_a LOINC:LP14355-9",
    }
    assert Terminology([links]).phecodes(Code("SNOMED", "709044004")) == ("585.3",)


def test_an_athena_download_gives_diagnoses_and_ingredients(tmp_path):
    for name, rows in {"concept": CONCEPTS, "concept_relationship": RELATIONSHIPS}.items():
        (tmp_path / f"{name.upper()}.csv").write_text("\n".join([HEADERS[name], *rows]))
    nodes = site_vocabulary(load_settings(omop=tmp_path)).nodes
    assert set(nodes["code"].to_pylist()) == {"N18.9", "709044004", "6809", "4821", "A10BA02", "A10BD"}


def test_a_few_stray_dates_do_not_move_the_end_of_the_data(read):
    days = [date(2020, 1, 1) + timedelta(number) for number in range(0, 700, 2)] + [
        date(2025, 5, 5),
        date(2099, 1, 1),
    ]
    manifest = read(condition_occurrence=[f"1,{day},0,0,I10" for day in days]).manifest
    assert (manifest.events_end, manifest.last_event) == (date(2021, 11, 29), date(2099, 1, 1))


def test_a_trickle_after_the_end_is_stray_but_sparse_data_is_not():
    assert 1000 <= last_busy_day(np.concatenate([np.full(1000, 5000), np.full(2000, 1)])) < 1090
    assert last_busy_day(np.bincount([0, 400, 900])) == 900
