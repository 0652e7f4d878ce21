"""Which vocabulary a source value is from, when nothing says so."""

import re

from phenorisk.vocabularies import icd
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Code, Domain, normalise

_ICD = {"ICD9CM": r"(\d{3}|V\d\d|E\d{3})\.?\d{0,2}", "ICD10CM": r"[A-Z]\d[0-9A-Z]\.?[0-9A-Z]{0,4}"}
# Among procedures and labs, `25000` or `f20` is far likelier a CPT code or an allergen than a diagnosis.
_UNMISTAKABLE_ICD = {
    "ICD9CM": r"\d{3}\.\d{1,2}|(V\d\d|E\d{3})\.?\d{0,2}",
    "ICD10CM": r"[A-Z]\d[0-9A-Z]\.[0-9A-Z]{1,4}|[RZ]\d\d[0-9A-Z]{1,4}",
}
# Three digits in OBSERVATION are a local id.
_OBSERVED_ICD = _ICD | {"ICD9CM": r"\d{3}\.?\d{1,2}|(V\d\d|E\d{3})\.?\d{0,2}"}
_SNOMED = {"SNOMED": r"[1-9]\d{2,14}00\d|[1-9]\d{7,14}10\d"}
_LOINC = {"LOINC": r"\d{1,6}-\d"}
_HCPCS = {"HCPCS": r"[A-CEGHJ-MP-U]\d{4}|V[25]\d{3}"}

_SHAPES = {
    domain: {vocabulary: re.compile(shape) for vocabulary, shape in shapes.items()}
    for domain, shapes in {
        Domain.DIAGNOSIS: _ICD | _SNOMED,
        Domain.OBSERVATION: _OBSERVED_ICD | _SNOMED | _LOINC | _HCPCS,
        Domain.LAB: _UNMISTAKABLE_ICD | _SNOMED | _LOINC | {"CPT4": r"8\d{4}"},
        Domain.PROCEDURE: _UNMISTAKABLE_ICD
        | _SNOMED
        | _HCPCS
        | {
            "CPT4": r"\d{5}|\d{4}[FTU]",
            "ICD9Proc": r"\d\d\.?\d\d?",
            "ICD10PCS": r"(?=.*[A-Z])[0-9B-DF-HX][0-9A-HJ-NP-Z]{6}",
        },
        Domain.DRUG: {
            "RxNorm": r"[1-9]\d{1,6}",
            "NDC": r"\d{11}|\d{4,5}-\d{3,4}-\d{1,2}",
            "ATC": r"[A-Z]\d\d[A-Z]{2}(\d\d)?",
        },
    }.items()
}


def readings(value: str, domain: Domain) -> list[Code]:
    """The codes that the value may be in a table of this domain. More than one means ambiguous."""
    value = value.strip().upper()
    shaped = [normalise(name, value) for name, shape in _SHAPES[domain].items() if shape.fullmatch(value)]
    # Only for ICD do we have the list of codes; for the others the shape has to do.
    held = [code for code in shaped if code.vocabulary not in ICD_DIAGNOSES or icd.is_known(code)]
    found = held or [code for code in shaped if icd.is_plausible(code)]
    meanings = {icd.to_phecodes(code) if code.vocabulary in ICD_DIAGNOSES else () for code in found}
    return found[:1] if len(meanings) == 1 and meanings != {()} else found
