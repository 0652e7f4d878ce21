"""A code is (vocabulary, code), as text, in one spelling."""

import re
from enum import StrEnum
from typing import NamedTuple


class Code(NamedTuple):
    vocabulary: str
    code: str

    def __str__(self) -> str:
        return f"{self.vocabulary}:{self.code}"


class Domain(StrEnum):
    DIAGNOSIS = "diagnosis"
    DRUG = "drug"
    LAB = "lab"
    PROCEDURE = "procedure"
    OBSERVATION = "observation"
    VISIT = "visit"


ICD_DIAGNOSES = ("ICD10CM", "ICD9CM", "ICD10")

# SNOMED is absent: its codes span every domain.
DOMAIN_OF = {
    **dict.fromkeys((*ICD_DIAGNOSES, "Phecode", "PhecodeX", "CCS_DX"), Domain.DIAGNOSIS),
    **dict.fromkeys(("RxNorm", "RxNorm Extension", "NDC", "ATC"), Domain.DRUG),
    **dict.fromkeys(("CPT4", "HCPCS", "ICD9Proc", "ICD10PCS", "CCS_PR"), Domain.PROCEDURE),
    "LOINC": Domain.LAB,
}


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


_SPELLINGS = {_letters(name): name for name in (*DOMAIN_OF, "SNOMED")} | {
    "icd9": "ICD9CM",
    "snomedct": "SNOMED",
    "snomedctus": "SNOMED",
    "cpt": "CPT4",
    "lnc": "LOINC",
    "atc4": "ATC",
}
_PHECODE = re.compile(r"(\d{1,4})(?:[.,](\d*))?")
_HYPHENATED_NDC = re.compile(r"(\d{4,5})-(\d{3,4})-(\d{1,2})")
_SAVED_AS_FLOAT = re.compile(r"\d+\.0+")


def vocabulary_id(name: str) -> str:
    """OMOP's spelling of a vocabulary that we know, and any other as it stands."""
    return name if name in DOMAIN_OF else _SPELLINGS.get(_letters(name), name.strip())


def normalise(vocabulary: str, code: str) -> Code:
    vocabulary = vocabulary_id(vocabulary)
    return Code(vocabulary, _spelling(vocabulary, code.strip()))


def _spelling(vocabulary: str, code: str) -> str:
    match vocabulary:
        case "ICD10CM" | "ICD10":
            return _dotted(code.upper(), 3)
        case "ICD9CM":
            return _dotted(code.upper(), 4 if code[:1] in "Ee" else 3)
        case "ICD9Proc":
            return _dotted(code, 2)
        case "Phecode" if number := _PHECODE.fullmatch(code):
            return f"{number[1].zfill(3)}.{number[2] or ''}".rstrip("0").rstrip(".")
        case "NDC" if parts := _HYPHENATED_NDC.fullmatch(code):
            return parts[1].zfill(5) + parts[2].zfill(4) + parts[3].zfill(2)
        case "RxNorm" | "SNOMED" if _SAVED_AS_FLOAT.fullmatch(code):
            return code.partition(".")[0]
        case "CPT4" if code.isdigit():
            return code.zfill(5)
        case "CPT4" | "HCPCS" | "ICD10PCS" | "ATC" | "LOINC" | "PhecodeX":
            return code.upper()
    return code


def _dotted(code: str, category_length: int) -> str:
    code = code.rstrip(".")
    if "." in code or "-" in code or len(code) <= category_length:
        return code
    return f"{code[:category_length]}.{code[category_length:]}"
