"""`phenotype search` and `phenotype show`."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from phenorisk.pipeline.extract import extract, private_folder
from phenorisk.pipeline.knowledge import read_knowledge
from phenorisk.pipeline.settings import Settings
from phenorisk.records.snapshot import Snapshot
from phenorisk.vocabularies import icd, phecodes
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype, Phenotypes
from phenorisk.vocabularies.terminology import Terminology


@dataclass(frozen=True)
class Match:
    phecode: str
    name: str
    sex: str | None
    synonyms: tuple[str, ...]


@dataclass(frozen=True)
class OwnCode:
    vocabulary: str
    code: str
    name: str
    history: bool
    people: int | None
    """At the site, if a source was given."""


@dataclass(frozen=True)
class Description(Match):
    exclusion_range: list[str]
    excluded: list[str]
    people: int | None
    codes: list[OwnCode]


def _phenotypes(settings: Settings) -> Phenotypes:
    return Phenotypes(settings.phenotypes, corrected=settings.method != "paper")


def search(settings: Settings, text: str) -> list[Match]:
    return [
        Match(p.id, p.name, p.sex, p.synonyms) for p in _phenotypes(settings).search(text, settings.limit)
    ]


def show(settings: Settings, text: str) -> Description:
    phenotype = _phenotypes(settings).find(text)
    knowledge = read_knowledge(settings)
    with private_folder(settings) as work:
        settings = settings.model_copy(update={"allow_partial": True})
        snapshot = extract(settings, work) if settings.omop or settings.fhir else None
        terminology = knowledge.terminology(snapshot)
        people, recorded = _site_counts(snapshot, terminology, phenotype) if snapshot else (None, Counter())
        names = (
            {use.code.codings[0]: use.code.name for use in snapshot.clinical_codes if use.code.codings}
            if snapshot
            else {}
        )
    if knowledge.vectors:
        names |= {
            code: name
            for code, name in zip(knowledge.vectors.codes, knowledge.vectors.names, strict=True)
            if name
        }
    names |= icd.names()
    listed = (code for code in phenotype.include if code.vocabulary != "Phecode")
    known = sorted({*icd.names(), *phecodes.icd_map(), *terminology.mapped_codes(), *listed})
    index = CodeIndex([[code] for code in known], terminology)
    history = {known[i] for i in index.history(phenotype)}
    codes = [
        OwnCode(*code, names.get(code, ""), code in history, recorded[code] if snapshot else None)
        for code in sorted({known[i] for i in index.own(phenotype)}.union(recorded))
    ]
    return Description(
        phenotype.id,
        phenotype.name,
        phenotype.sex,
        phenotype.synonyms,
        sorted(phenotype.exclusion_range),
        sorted(map(str, phenotype.exclude)),
        people,
        codes,
    )


def _site_counts(
    snapshot: Snapshot, terminology: Terminology, phenotype: Phenotype
) -> tuple[int, Counter[Code]]:
    """People with any own code at any time, and with each."""
    codings = [use.code.codings for use in snapshot.clinical_codes]
    own = list(CodeIndex(codings, terminology).own(phenotype))
    people = 0
    by_code: Counter[Code] = Counter()
    for shard in snapshot.shards:
        person, code_id = (
            column.to_numpy() for column in snapshot.table("events", shard, ["person", "code_id"])
        )
        pairs = np.unique(np.column_stack([person, code_id])[np.isin(code_id, own)], axis=0).tolist()
        people += len({who for who, _ in pairs})
        by_code.update(code for _, code in {(who, codings[i][0]) for who, i in pairs})
    return people, by_code
