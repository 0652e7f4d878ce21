"""From the concept ids and source value of a row to the codes that it stands for."""

import re
from collections.abc import Mapping

from phenorisk.omop_adapter.events import RowCoding
from phenorisk.omop_adapter.vocabulary import Concept
from phenorisk.records.layout import SourceCode, source_code
from phenorisk.vocabularies import bare_values
from phenorisk.vocabularies.codes import DOMAIN_OF, ICD_DIAGNOSES, Code, Domain, normalise

# "Family history of clinical finding" and "Family history with explicit context".
_FAMILY_HISTORY_CONCEPTS = (4167217, 4210989)
_FAMILY_HISTORY_NAME = re.compile(r"family (medical )?history|history of family|^FH:", re.IGNORECASE)
_FAMILY_HISTORY_ICD = re.compile(r"Z8[0-4]|V1[6-9]")
# Shapes that a local id is unlikely to have.
_DISTINCTIVE = ("NDC", "LOINC")

Candidate = tuple[Code, str, str]
"""A code, its route and its name."""


def describe(row: RowCoding, concepts: Mapping[int, Concept], source_vocabulary: str | None) -> SourceCode:
    table = row.table
    if table.domain is Domain.VISIT:
        return source_code(Domain.VISIT, (), table.name, "visit", f"concept {row.concept_id}")
    standard, source, disease = (
        concepts.get(id_) for id_ in (row.concept_id, row.source_concept_id, row.history_of)
    )
    readings = _readings(row, standard, source, source_vocabulary)
    known = [(disease, "history of"), (source, "source concept"), (standard, "standard concept")]
    if source == standard:
        del known[1]
    candidates = [(concept.code, route, concept.name) for concept, route in known if concept]
    if len(readings) == 1:
        (bare,) = readings
        if not candidates or source_vocabulary or bare.vocabulary in (*ICD_DIAGNOSES, *_DISTINCTIVE):
            candidates.append((bare, "source value", ""))
    if row.concept_id in _FAMILY_HISTORY_CONCEPTS or (
        standard and _FAMILY_HISTORY_NAME.search(standard.name)
    ):
        candidates = [candidate for candidate in candidates if _is_about_relatives(candidate)]
        if not candidates:
            return source_code(Domain.OBSERVATION, (), table.name, "family history", "family history")
        source = standard = None
    if not candidates:
        return _unidentified(row, readings)
    candidates.sort(key=lambda candidate: candidate[0].vocabulary not in ICD_DIAGNOSES)
    best, route, name = candidates[0]
    is_condition = any(concept and concept.domain == "Condition" for concept in (disease, source, standard))
    domain = DOMAIN_OF.get(best.vocabulary, Domain.DIAGNOSIS if is_condition else table.domain)
    codings = tuple(dict.fromkeys(code for code, _, _ in candidates))
    return source_code(domain, codings, table.name, route, name, history=bool(row.history_of))


def _readings(
    row: RowCoding, standard: Concept | None, source: Concept | None, vocabulary: str | None
) -> list[Code]:
    """What the source value may be, unless a concept already says what it is."""
    value = row.source_value
    if not value or (source and not source.is_standard and source != standard):
        return []
    if any(
        concept and normalise(concept.code.vocabulary, value) == concept.code
        for concept in (standard, source)
    ):
        return []
    return [normalise(vocabulary, value)] if vocabulary else bare_values.readings(value, row.table.domain)


def _is_about_relatives(candidate: Candidate) -> bool:
    code, _, name = candidate
    if code.vocabulary in ICD_DIAGNOSES:
        return bool(_FAMILY_HISTORY_ICD.match(code.code))
    return bool(_FAMILY_HISTORY_NAME.search(name))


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
