import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenorisk.vocabularies import bare_values, icd, phecodes
from phenorisk.vocabularies.codes import DOMAIN_OF, Code, Domain, normalise
from phenorisk.vocabularies.package_data import cms_file, phecode_file


@pytest.mark.parametrize(
    ("vocabulary", "written", "expected"),
    [
        ("Phecode", "8.0", "Phecode:008"),
        ("PHECODE", "8.5", "Phecode:008.5"),
        ("phecode", "250.20", "Phecode:250.2"),
        ("Phecode", "250", "Phecode:250"),
        ("Phecode", "1000.0", "Phecode:1000"),
        ("ICD-10-CM", "i739", "ICD10CM:I73.9"),
        ("ICD10CM", "H40.10x0", "ICD10CM:H40.10X0"),
        ("ICD9CM", "78791  ", "ICD9CM:787.91"),
        ("ICD9CM", "E8500", "ICD9CM:E850.0"),
        ("ICD10CM", "E850", "ICD10CM:E85.0"),
        ("ICD9CM", "v1046", "ICD9CM:V10.46"),
        ("ICD9Proc", "3995", "ICD9Proc:39.95"),
        ("NDC", "0002-7510-01", "NDC:00002751001"),
        ("NDC", "12345-678-90", "NDC:12345067890"),
        ("NDC", "12345-6789-1", "NDC:12345678901"),
        ("SNOMEDCT_US", "185086009.0", "SNOMED:185086009"),
        ("cpt", "872", "CPT4:00872"),
        (" Local ", " abc ", "Local:abc"),
    ],
)
def test_normalisation(vocabulary, written, expected):
    assert str(normalise(vocabulary, written)) == expected


@given(
    st.sampled_from([*DOMAIN_OF, "SNOMED"]), st.from_regex(r" ?[EVev]?\d{1,6}(\.\d{0,3})? ?", fullmatch=True)
)
def test_normalising_twice_changes_nothing(vocabulary, written):
    once = normalise(vocabulary, written)
    assert normalise(*once) == once


@pytest.mark.parametrize(
    ("file", "start"),
    [
        (phecode_file("phecode12.csv"), "ff4e90d3c2d31a90"),
        (cms_file("icd10cmtoicd9gem.csv"), "59e4027fa087e9ca"),
    ],
    ids=["phecodes", "equivalences"],
)
def test_the_pinned_maps_are_the_ones_we_checked(file, start):
    assert hashlib.sha256(file.read_bytes()).hexdigest().startswith(start)


def test_phecodes_have_hierarchy_sex_and_exclusion_ranges():
    catalogue = phecodes.catalogue()
    assert phecodes.lineage("585.33") == {"585.33", "585.3", "585"}
    assert (catalogue["185"].sex, catalogue["182"].sex, catalogue["496"].sex) == ("male", "female", None)
    assert {"580", "585.3", "590"} <= catalogue["585.3"].exclusion_range
    assert "591" not in catalogue["585.3"].exclusion_range


@pytest.mark.parametrize(
    ("vocabulary", "code", "expected"),
    [
        ("ICD9CM", "585.3", ("585.33",)),
        ("ICD10CM", "N18.31", ("585.33",)),  # by its parent
        ("ICD10CM", "M54.50", ("760",)),
        ("ICD10CM", "E66", ("278.1",)),  # by the unspecified child
        ("ICD10", "J44.8", ("496.21",)),  # WHO only
        ("ICD10CM", "K52.29", ("930",)),  # by its ICD-9 equivalent
        ("ICD10CM", "Z79.899", ()),  # not by that equivalent's parent, which is about anticoagulants
        ("ICD10CM", "U07.1", ()),
        ("ICD10", "Z91.1", ()),  # one child of many is about dialysis
        ("ICD10", "F00.1", ("290.11",)),  # a category that CM dropped
        ("ICD10CM", "Z80.42", ()),  # a relative's prostate cancer
    ],
)
def test_icd_to_phecodes(vocabulary, code, expected):
    assert icd.to_phecodes(Code(vocabulary, code)) == expected


@pytest.mark.parametrize(
    ("value", "domain", "expected"),
    [
        ("5853 ", Domain.DIAGNOSIS, ["ICD9CM:585.3"]),
        ("n1832", Domain.DIAGNOSIS, ["ICD10CM:N18.32"]),
        ("E850", Domain.DIAGNOSIS, ["ICD9CM:E850", "ICD10CM:E85.0"]),
        ("E85.0", Domain.DIAGNOSIS, ["ICD10CM:E85.0"]),
        ("V420", Domain.DIAGNOSIS, ["ICD9CM:V42.0"]),
        ("V4511", Domain.OBSERVATION, ["ICD9CM:V45.11"]),
        ("V1046", Domain.OBSERVATION, ["ICD9CM:V10.46"]),
        ("185086009", Domain.DIAGNOSIS, ["SNOMED:185086009"]),
        ("18501", Domain.DIAGNOSIS, []),
        ("225106", Domain.DIAGNOSIS, []),
        ("25000", Domain.PROCEDURE, ["CPT4:25000"]),
        ("Z992", Domain.PROCEDURE, ["ICD10CM:Z99.2"]),
        ("4019", Domain.LAB, []),
        ("f20", Domain.LAB, []),
        ("496", Domain.OBSERVATION, []),
        ("2160-0", Domain.LAB, ["LOINC:2160-0"]),
        ("0002-7510-01", Domain.DRUG, ["NDC:00002751001"]),
        ("SR (Sinus Rhythm)", Domain.DIAGNOSIS, []),
    ],
)
def test_bare_source_values(value, domain, expected):
    assert list(map(str, bare_values.readings(value, domain))) == expected
