"""From a CodeableConcept to the codes that it stands for, best first."""

import re
from functools import lru_cache

import msgspec
from xxhash import xxh3_64_intdigest

from phenorisk.fhir_adapter.resources import Coding, Concept
from phenorisk.fhir_adapter.systems import Systems
from phenorisk.records.layout import SourceCode, source_code
from phenorisk.vocabularies import bare_values, icd
from phenorisk.vocabularies.codes import DOMAIN_OF, ICD_DIAGNOSES, Code, Domain, normalise

# The order in which OMOP has them: ICD, then what would be the source concept, then the standard one.
_RANK = {
    vocabulary: rank
    for rank, vocabulary in enumerate(
        dict.fromkeys(
            (
                *ICD_DIAGNOSES,
                "NDC",
                "CPT4",
                "HCPCS",
                "ICD10PCS",
                "ICD9Proc",
                "LOINC",
                "RxNorm",
                "SNOMED",
                *DOMAIN_OF,
            )
        )
    )
}
_ICD9_PROCEDURE = re.compile(r"\d\d\.\d\d?")
_UNDOTTED_ICD9_PROCEDURE = re.compile(r"\d{3,4}")
_PCS = re.compile(r"[0-9B-DF-HX][0-9A-HJ-NP-Z]{6}")
_CPT = re.compile(r"\d{4}[\dFTU]")
_LEVEL_II = re.compile(r"[A-V]\d{4}")
_STANDARD_SHAPE = re.compile(r"(?=.*\d)[\w.-]{1,20}")
_LONGEST_WHO_CODE = len("N18.3")
_CACHED = 2**17
_concept = msgspec.json.Decoder(Concept | None).decode
decode_code = msgspec.json.Decoder(SourceCode).decode


def is_standard(code: SourceCode) -> bool:
    return bool(code.codings) and code.codings[0].vocabulary in _RANK


class Codebook:
    """Numbers each distinct code by its content, so that readers in different processes agree."""

    def __init__(self, systems: Systems) -> None:
        self.codes: dict[int, SourceCode] = {}
        self.new: dict[int, bytes] = {}
        self._systems = systems
        self.number = lru_cache(_CACHED)(self._number)
        self.placeholder = lru_cache(_CACHED)(self._placeholder)

    def _number(self, concept: bytes, table: str, domain: Domain) -> int:
        return self._entered(
            describe(_concept(concept or b"null") or Concept(), table, domain, self._systems)
        )

    def _placeholder(self, table: str, domain: Domain, route: str) -> int:
        return self._entered(source_code(domain, (), table, route))

    def _entered(self, code: SourceCode) -> int:
        encoded = msgspec.json.encode(code)
        if (number := xxh3_64_intdigest(encoded)) not in self.codes:
            self.codes[number], self.new[number] = code, encoded
        return number


def describe(concept: Concept, table: str, domain: Domain, systems: Systems) -> SourceCode:
    written = [coding for coding in concept.coding or [concept] if coding.code and coding.code.strip()]
    candidates = [found for coding in written if (found := _candidate(coding, domain, systems))]
    if not candidates:
        return _unidentified(concept, written, table, domain)
    candidates.sort(key=lambda candidate: _RANK.get(candidate[0].vocabulary, len(_RANK)))
    best, route, name = candidates[0]
    codings = tuple(dict.fromkeys(code for code, _, _ in candidates))
    return source_code(DOMAIN_OF.get(best.vocabulary, domain), codings, table, route, name)


def _candidate(coding: Coding, domain: Domain, systems: Systems) -> tuple[Code, str, str] | None:
    """The code, its route and its name."""
    text = (coding.code or "").strip()
    if not coding.system:
        readings = bare_values.readings(text, domain)
        return (readings[0], "source value", "") if len(readings) == 1 else None
    vocabulary = systems.vocabulary(coding.system)
    if not vocabulary:
        return None
    # A local code or its display can be free text, so it is shown only as a source value would be.
    if vocabulary not in _RANK:
        return Code(vocabulary, text), "source value", ""
    if not _STANDARD_SHAPE.fullmatch(text):
        return normalise(vocabulary, text), "source value", ""
    if systems.is_aliased(coding.system):
        route = "aliased system"
    else:
        route = "system"
        if vocabulary == "ICD10" and _only_in_icd10cm(text):
            vocabulary = "ICD10CM"
    return normalise(_sibling(vocabulary, text.upper(), domain), text), route, coding.display or ""


def _only_in_icd10cm(text: str) -> bool:
    """US servers often send their codes under the WHO's URI."""
    code = normalise("ICD10CM", text)
    return len(code.code) > _LONGEST_WHO_CODE and icd.is_known(code)


def _sibling(vocabulary: str, text: str, domain: Domain) -> str:
    """One URI often serves two vocabularies that are published together."""
    in_procedure = domain is Domain.PROCEDURE
    match vocabulary:
        case "ICD9CM" if _ICD9_PROCEDURE.fullmatch(text):
            return "ICD9Proc"
        case "ICD9CM" if in_procedure and _UNDOTTED_ICD9_PROCEDURE.fullmatch(text):
            return "ICD9Proc"
        case "ICD10" | "ICD10CM" if in_procedure and _PCS.fullmatch(text):
            return "ICD10PCS"
        case "HCPCS" if _CPT.fullmatch(text):
            return "CPT4"
        case "CPT4" if _LEVEL_II.fullmatch(text):
            return "HCPCS"
    return vocabulary


def _unidentified(concept: Concept, written: list[Coding], table: str, domain: Domain) -> SourceCode:
    bare = next(((coding.code or "").strip() for coding in written if not coding.system), None)
    if not bare:
        return source_code(domain, (), table, "text only" if concept.text else "no code", concept.text or "")
    fitting = " or ".join(code.vocabulary for code in bare_values.readings(bare, domain))
    return source_code(domain, (), table, f"ambiguous: {fitting}" if fitting else "no system", bare)
