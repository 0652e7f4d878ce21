"""Resolving codes to features, and deciding who has a phenotype."""

import pytest

from phenorisk.errors import InputError
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import IS_A, MAPS_TO, link_table, read_links
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Definition, Phenotypes
from phenorisk.vocabularies.terminology import Terminology


def code(text):
    return Code(*text.split(":"))


def terminology(*lines):
    """`A > B` maps to, and `A < B` is a."""
    parts = [line.split() for line in lines]
    return Terminology(
        link_table([(code(a), code(b))], MAPS_TO if sign == ">" else IS_A, "") for a, sign, b in parts
    )


LINKS = terminology(
    "NDC:1 > RxNorm:10",
    "RxNorm:10 > RxNorm:1",
    "RxNorm:10 > RxNorm:2",
    "RxNorm:1 < ATC:A10BA",
    "ATC:A10BA > RxNorm:1",
    "LOINC:2160-0 < LOINC:LP1",
    "CPT4:50200 < CCS_PR:110",
    "ICD10CM:N18.3 > SNOMED:stage",
    "ICD10CM:N18.4 > SNOMED:stage",
    "SNOMED:below-stage < SNOMED:stage",
    "ICD10CM:N18.3 > SNOMED:mixed",
    "ICD10CM:I10 > SNOMED:mixed",
    "SNOMED:mixed < SNOMED:stage",
    "SNOMED:new-ckd < SNOMED:709044004",
    "SNOMED:92308005 < SNOMED:126906006",
    "SNOMED:adenoma < SNOMED:92308005",
    "Local:kidney > ICD10CM:N18.2",
    "ICD10CM:E11.21 > ICD9CM:585.9",
)


@pytest.mark.parametrize(
    ("start", "with_vector", "expected"),
    [
        ("ICD10CM:N18.31", "ICD10CM:N18.31 ICD10CM:N18.3", "ICD10CM:N18.31"),
        ("ICD10CM:N18.31", "ICD10CM:N18.3 Phecode:585.33", "ICD10CM:N18.3"),
        ("ICD10CM:N18.3", "SNOMED:stage Phecode:585.33", "Phecode:585.33"),
        ("ICD10CM:N18.31", "Phecode:585", "Phecode:585"),
        ("ICD10:N18.3", "ICD10CM:N18.3 Phecode:585.33", "ICD10CM:N18.3"),
        ("NDC:1", "RxNorm:1 RxNorm:2 ATC:A10BA", "RxNorm:1 RxNorm:2"),
        ("NDC:1", "ATC:A10BA", "ATC:A10BA"),
        ("NDC:1", "LOINC:LP1", ""),
        ("LOINC:2160-0", "LOINC:LP1", "LOINC:LP1"),
        ("CPT4:50200", "CCS_PR:110", "CCS_PR:110"),
        ("SNOMED:below-stage", "Phecode:585.3", "Phecode:585.3"),
    ],
)
def test_nearest_codes_with_a_vector(start, with_vector, expected):
    assert " ".join(map(str, LINKS.nearest(code(start), set(map(code, with_vector.split()))))) == expected


def test_snomed_gets_a_phecode_only_where_its_icd_sources_agree():
    assert LINKS.phecodes(code("SNOMED:stage")) == LINKS.phecodes(code("SNOMED:below-stage")) == ("585.3",)
    assert LINKS.phecodes(code("SNOMED:mixed")) == ()


def test_a_who_map_wins_over_borrowing(tmp_path):
    (tmp_path / "who.csv").write_text("ICD10,ICD10 String,PheCode\nJ44,COPD,496.0\nZ00,Examination,\n")
    given = Terminology([read_links(tmp_path / "who.csv", MAPS_TO)])
    who = code("ICD10:J44")
    assert (given.phecodes(who), given.borrows(who)) == (("496",), False)
    assert (LINKS.phecodes(who), LINKS.borrows(who)) == (("496.21",), True)


def own(phenotype, codes):
    listed = codes.split()
    found = CodeIndex([[code(text)] for text in listed], LINKS).own(phenotype)
    return " ".join(listed[position] for position in sorted(found))


@pytest.mark.parametrize(
    ("name", "has_it", "does_not"),
    [
        (
            "585.3",
            "ICD10CM:N18.1 ICD10CM:N18.2 ICD10CM:N18.32 ICD10CM:I12.9 ICD10CM:I13.10 ICD10CM:E11.22 "
            "ICD10CM:Z94.0 ICD10CM:Z99.2 ICD9CM:403.90 ICD9CM:585.1 ICD10:N18 SNOMED:431855005 "
            "SNOMED:431856006 SNOMED:433144002 SNOMED:431857002 SNOMED:433146000 SNOMED:46177005 "
            "SNOMED:new-ckd SNOMED:below-stage Local:kidney",
            "ICD10CM:N17.9 ICD10CM:I10 ICD10CM:E11.21 ICD10CM:T82.818A SNOMED:mixed",
        ),
        ("496", "ICD10CM:J44.89 ICD9CM:492.8 SNOMED:185086009", "ICD10CM:J47.9 ICD9CM:494.0 ICD10CM:J45.909"),
        (
            "185",
            "ICD10CM:C61 ICD10CM:Z85.46 ICD9CM:185 SNOMED:126906006",
            "SNOMED:185086009 SNOMED:adenoma ICD10CM:Z80.42 ICD10CM:Z85.47 ICD10CM:N40.0",
        ),
    ],
)
def test_corrected_definitions(name, has_it, does_not):
    assert own(Phenotypes().find(name), f"{has_it} {does_not}") == has_it


def test_the_published_method_takes_a_phecode_as_it_stands():
    known = Phenotypes(corrected=False)
    assert own(known.find("585.3"), "ICD10CM:N18.2 ICD10CM:N18.3") == "ICD10CM:N18.3"
    assert own(known.find("ckd"), "ICD10CM:N18.2") == "ICD10CM:N18.2"


def test_a_site_amends_a_definition_or_adds_its_own():
    known = Phenotypes(
        {
            "ckd": Definition(
                include={"local": ["k1"], "ICD10CM": ["T82.818"]}, exclude={"icd10cm": ["n181"]}
            ),
            "late-ckd": Definition(phecode="585.30", exclude={"ICD10CM": ["N18.2", "N18.3"]}),
        }
    )
    codes = "local:k1 ICD10CM:T82.818A ICD10CM:T82.828A ICD10CM:N18.1 ICD10CM:N18.31 ICD10CM:N18.4"
    assert own(known.find("585.3"), codes) == "local:k1 ICD10CM:T82.818A ICD10CM:N18.31 ICD10CM:N18.4"
    assert own(known.find("late-ckd"), codes) == "local:k1 ICD10CM:T82.818A ICD10CM:N18.4"
    assert [p.id for p in known.select(["late-ckd", "CKD", "585.3"])] == ["late-ckd", "585.3"]
    assert len(known.select(["all"])) == 1817 + 1
    with pytest.raises(InputError, match="needs `phecode`"):
        Phenotypes({"mine": Definition(include={"ICD10CM": ["A00"]})})


@pytest.mark.parametrize(
    "text", ["185", "185.0", "Prostate-Cancer", "cancer of prostate", " Prostate  cancer "]
)
def test_a_phenotype_by_code_key_name_or_synonym(text):
    assert Phenotypes().find(text).id == "185"


def test_an_unknown_phenotype_lists_the_nearest():
    with pytest.raises(InputError, match=r"Unknown phenotype.*585\.3 \(Chronic kidney disease\)"):
        Phenotypes().find("chronic kidny disease")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", "has no header"),
        ("vocabulary_1,code_1,code_2\nA,1,2\n", "no column vocabulary_2"),
        ("vocabulary_1,code_1,vocabulary_2,code_2\nA,1,B,\n", "code_2 is empty in data row 1"),
        ("vocabulary_1,code_1,vocabulary_2,code_2,relation\nA,1,B,2,treats\n", "'treats' is not one of"),
    ],
)
def test_a_bad_crosswalk_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "map.csv").write_text(content)
    with pytest.raises(InputError, match=rf"map\.csv.*{cause}"):
        read_links(tmp_path / "map.csv", MAPS_TO)


def test_a_standard_concept_does_not_overrule_the_icd_code():
    entries = [[code("ICD10CM:N17.9"), code("SNOMED:stage")], [code("Local:unmapped"), code("SNOMED:stage")]]
    assert CodeIndex(entries, LINKS).own(Phenotypes().find("ckd")) == {1}
