"""Phenotypes that a site's records cannot show, and whose patients would all look undiagnosed."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.model import Site
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Domain
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.terminology import Terminology

logger = logging.getLogger(__name__)

_STANDARD = (*ICD_DIAGNOSES, "SNOMED")
# With more than this share of diagnoses lacking a phecode, finding no case says nothing about the site.
MOST_WITHOUT_PHECODE = 0.2


def main_vocabulary(uses: Sequence[CodeUse]) -> str | None:
    """The one that holds most diagnoses, each counted once per person. None if most have no vocabulary."""
    diagnoses: Counter[str] = Counter()
    for use in uses:
        if use.code.domain is Domain.DIAGNOSIS:
            # A local code that has a standard concept is as good as that concept.
            names = sorted((code.vocabulary for code in use.code.codings), key=lambda v: v not in _STANDARD)
            diagnoses[names[0] if names else ""] += use.people
    if 2 * diagnoses.pop("", 0) > sum(use.people for use in uses if use.code.domain is Domain.DIAGNOSIS):
        return None
    return max(sorted(diagnoses), key=diagnoses.__getitem__, default=None)


def share_without_phecode(uses: Sequence[CodeUse], terminology: Terminology) -> float:
    """Of the diagnoses that have a code, each counted once per person."""
    coded = [use for use in uses if use.code.domain is Domain.DIAGNOSIS and use.code.codings]
    lacking = sum(use.people for use in coded if not any(map(terminology.phecodes, use.code.codings)))
    return lacking / max(sum(use.people for use in coded), 1)


def withheld(site: Site, index: CodeIndex, phenotypes: Sequence[Phenotype]) -> dict[str, str]:
    """Why, and the remedy, by phenotype id."""
    diagnoses = _Diagnoses(site, index)
    reasons = {phenotype.id: reason for phenotype in phenotypes if (reason := diagnoses.hide(phenotype))}
    if any(phenotype.id not in reasons and diagnoses.may_miss(phenotype) for phenotype in phenotypes):
        logger.warning(
            "%.0f%% of diagnoses here have no phecode, so some people who have a phenotype may be listed as "
            "undiagnosed. Check its codes with `phenorisk phenotype show`.",
            100 * diagnoses.without_phecode,
        )
    return reasons


class _Diagnoses:
    def __init__(self, site: Site, index: CodeIndex) -> None:
        self._site, self._index = site, index
        self._vocabulary = main_vocabulary(site.uses)

    @cached_property
    def _mappable(self) -> frozenset[str]:
        return self._site.terminology.phecodes_of_vocabulary(self._vocabulary or "")

    @cached_property
    def without_phecode(self) -> float:
        return share_without_phecode(self._site.uses, self._site.terminology)

    def may_miss(self, phenotype: Phenotype) -> bool:
        """Whether finding its cases rests on a map that leaves much out."""
        listed = any(code.vocabulary == self._vocabulary for code in phenotype.include)
        return (
            not (listed or self._vocabulary in ICD_DIAGNOSES) and self.without_phecode > MOST_WITHOUT_PHECODE
        )

    def hide(self, phenotype: Phenotype) -> str | None:
        vocabulary = self._vocabulary
        if not self._site.target(phenotype):
            return f"The embeddings have no vector for phecode {phenotype.phecode}. Use others."
        if not vocabulary:
            return (
                "Most diagnoses here have no vocabulary, so people who have it would look undiagnosed. Load "
                "the vocabulary tables, or name it in source_vocabularies and give a --crosswalk."
            )
        recorded = (code for i in self._index.own(phenotype) for code in self._site.uses[i].code.codings)
        if any(code.vocabulary == vocabulary for code in (*phenotype.include, *recorded)):
            return None
        if not any(
            code.vocabulary == "Phecode" and code.code in self._mappable for code in phenotype.include
        ):
            cause = f"no {vocabulary} code is known to mean it"
        elif self.may_miss(phenotype):
            cause = f"nobody has a code known to mean it while {self.without_phecode:.0%} have no phecode"
        else:
            return None
        return (
            f"Most diagnoses here are {vocabulary}, and {cause}, so people who have it would look "
            f"undiagnosed. Give a --crosswalk from {vocabulary} to Phecode, or list its codes under "
            f'[phenotypes."{phenotype.id}".include] in the settings.'
        )
