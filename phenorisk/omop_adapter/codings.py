"""From the concept ids and source value of a row to the codes that it stands for."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from phenorisk.omop_adapter.events import RowCoding
from phenorisk.omop_adapter.vocabulary import Concept
from phenorisk.records.layout import SourceCode, source_code
from phenorisk.vocabularies import bare_values
from phenorisk.vocabularies.codes import DOMAIN_OF, ICD_DIAGNOSES, Code, Domain, normalise

# "Family history of clinical finding" and "Family history with explicit context".
_FAMILY_HISTORY_CONCEPTS = {4167217, 4210989}
# Concepts under which a disease is named that the person is not known to have.
_NOT_THE_PATIENTS = re.compile(
    r"family (medical )?history|history of family|^FH:|^no (past |known )?history|\bsuspected\b|"
    r"^(clinical finding|disease|disorder) (absent|excluded)",
    re.IGNORECASE,
)
_FAMILY_HISTORY_ICD = re.compile(r"Z8[0-4]|V1[6-9]")
# The ICD codes that OMOP files outside the Condition domain: findings, causes, history and status.
_NOT_CONDITIONS = re.compile(r"[RV-Z]|E\d{3}|79")
# National editions of ICD-10, which agree with WHO's down to the fourth character.
_ICD10_EDITIONS = ("CIM10", "ICD10CN", "ICD10GM", "KCD7")
# Shapes that a local id is unlikely to have.
_DISTINCTIVE = ("NDC", "LOINC")
_DOTTED_ICD = re.compile(r"\w{3,4}\.\w{1,4}")
_ONE_WORD = re.compile(r"[\w.:/+*-]{1,30}")


class _Candidate(NamedTuple):
    code: Code
    route: str
    name: str = ""


def describe(row: RowCoding, concepts: Mapping[int, Concept], source_vocabulary: str | None) -> SourceCode:
    table = row.table
    if table.domain is Domain.VISIT:
        return source_code(Domain.VISIT, (), table.name, "visit", f"concept {row.concept_id}")
    standard, source, disease = map(concepts.get, (row.concept_id, row.source_concept_id, row.history_of))
    routes = {
        "history of": disease,
        "source concept": source != standard and source,
        "standard concept": standard,
    }
    known = {route: concept for route, concept in routes.items() if concept}
    candidates = [_Candidate(concept.code, route, concept.name) for route, concept in known.items()]
    readings = _readings(row, standard, source, source_vocabulary)
    if len(readings) == 1 and (source_vocabulary or _fits(readings[0], row, list(known.values()))):
        candidates.append(_Candidate(readings[0], "source value"))
    if source and source.code.vocabulary in _ICD10_EDITIONS:
        candidates.append(_Candidate(normalise("ICD10", source.code.code[:5]), "source concept", source.name))
    is_condition = any(concept.domain == "Condition" for concept in known.values())
    if _is_not_the_patients(row, list(known.values())):
        candidates, is_condition = list(filter(_says_so_itself, candidates)), False
        if not candidates:
            return source_code(Domain.OBSERVATION, (), table.name, "family history", "family history")
    if not candidates:
        return _unidentified(row, readings)
    candidates.sort(key=lambda candidate: candidate.code.vocabulary not in ICD_DIAGNOSES)
    best = candidates[0]
    domain = DOMAIN_OF.get(best.code.vocabulary, Domain.DIAGNOSIS if is_condition else table.domain)
    codings = tuple(dict.fromkeys(candidate.code for candidate in candidates))
    return source_code(domain, codings, table.name, best.route, best.name, history=bool(row.history_of))


def _readings(
    row: RowCoding, standard: Concept | None, source: Concept | None, vocabulary: str | None
) -> list[Code]:
    """What the source value may be, unless a concept already says what it is."""
    value = row.source_value
    if not _ONE_WORD.fullmatch(value):  # free text is never taken for a code, and so never stored
        return []
    if source and not source.is_standard and source != standard:
        is_local = source.code.vocabulary not in (*DOMAIN_OF, *_ICD10_EDITIONS, "SNOMED", "Read")
        is_icd_all_the_same = is_local and _DOTTED_ICD.fullmatch(value)
        return bare_values.readings(value, row.table.domain) if is_icd_all_the_same else []
    if any(c and normalise(c.code.vocabulary, value) == c.code for c in (standard, source)):
        return []
    return [normalise(vocabulary, value)] if vocabulary else bare_values.readings(value, row.table.domain)


def _fits(guess: Code, row: RowCoding, known: list[Concept]) -> bool:
    """A guess from a value's shape must not contradict the row's concepts."""
    if guess.vocabulary not in ICD_DIAGNOSES:
        return not known or guess.vocabulary in _DISTINCTIVE
    if row.table.domain is Domain.DIAGNOSIS or row.history_of or _NOT_CONDITIONS.match(guess.code):
        return True
    return not known or any(concept.domain == "Condition" for concept in known)


def _is_not_the_patients(row: RowCoding, known: list[Concept]) -> bool:
    return bool(_FAMILY_HISTORY_CONCEPTS & {row.concept_id, row.source_concept_id}) or any(
        concept.code.vocabulary not in ICD_DIAGNOSES and _NOT_THE_PATIENTS.search(concept.name)
        for concept in known
    )


def _says_so_itself(candidate: _Candidate) -> bool:
    is_family_icd = candidate.code.vocabulary in ICD_DIAGNOSES and _FAMILY_HISTORY_ICD.match(
        candidate.code.code
    )
    return bool(is_family_icd or _NOT_THE_PATIENTS.search(candidate.name))


def _unidentified(row: RowCoding, readings: list[Code]) -> SourceCode:
    concept_id = row.history_of or row.concept_id or row.source_concept_id
    if readings:
        route = f"ambiguous: {' or '.join(code.vocabulary for code in readings)}"
    elif concept_id:
        route = "concept not in CONCEPT"
    else:
        route = "no vocabulary" if row.source_value else "no code"
    name = row.source_value or (f"concept {concept_id}" if concept_id else "")
    return source_code(row.table.domain, (), row.table.name, route, name)
