"""Phenotypes that a site's records cannot show, and whose patients would all look undiagnosed."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.model import Site
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Domain
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype

_STANDARD = (*ICD_DIAGNOSES, "SNOMED")


def main_vocabulary(uses: Sequence[CodeUse]) -> str | None:
    """The one that holds most of the site's diagnoses."""
    events: Counter[str] = Counter()
    for use in uses:
        if use.code.domain is Domain.DIAGNOSIS and use.code.codings:
            # A local code that has a standard concept is as good as that concept.
            standard = next((code for code in use.code.codings if code.vocabulary in _STANDARD), None)
            events[(standard or use.code.codings[0]).vocabulary] += use.events
    return max(sorted(events), key=events.__getitem__, default=None)


def withheld(site: Site, index: CodeIndex, phenotypes: Sequence[Phenotype]) -> dict[str, str]:
    """Why, and the remedy, by phenotype id."""
    vocabulary = main_vocabulary(site.uses) or ""
    mappable = cache(lambda: site.terminology.phecodes_of_vocabulary(vocabulary))
    reasons = {}
    for phenotype in phenotypes:
        recorded = (code for code_id in index.own(phenotype) for code in site.uses[code_id].code.codings)
        if not site.target(phenotype):
            reasons[phenotype.id] = (
                f"The embeddings have no vector for phecode {phenotype.phecode}. Use others."
            )
        elif not (
            any(code.vocabulary == vocabulary for code in (*phenotype.include, *recorded))
            or any(code.vocabulary == "Phecode" and code.code in mappable() for code in phenotype.include)
        ):
            reasons[phenotype.id] = (
                f"Most diagnoses here are {vocabulary}, and no {vocabulary} code is known to mean it, so "
                f"people who have it would look undiagnosed. Give a --crosswalk from {vocabulary} to "
                "Phecode, or list "
                f'its codes under [phenotypes."{phenotype.id}".include] in the settings.'
            )
    return reasons
