"""Which recorded codes are a phenotype's own, and which lie in its exclusion range."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Code
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.terminology import Terminology

# (which of the entry's codings, whether by way of a phecode, how many levels up): the smallest decides.
_Distance = tuple[int, bool, int]


class CodeIndex:
    """Entries are the codings of one recorded code, best first. Answers are positions among them.

    Each code is followed upward once, so that asking about 1,800 phenotypes costs little more than one.
    """

    def __init__(self, entries: Sequence[Sequence[Code]], terminology: Terminology) -> None:
        self._below: defaultdict[Code, list[tuple[int, _Distance]]] = defaultdict(list)
        self._mapped_to: defaultdict[str, set[int]] = defaultdict(set)
        phecodes_of = cache(terminology.phecodes)
        for position, codings in enumerate(entries):
            for rank, code in enumerate(codings):
                for height, level in enumerate(terminology.broader(code)):
                    for above in level:
                        self._below[above].append((position, (rank, False, height)))
                # The standard concept is coarser than an ICD source code, and may not overrule its phecodes.
                overruled = rank > 0 and codings[0].vocabulary in ICD_DIAGNOSES and phecodes_of(codings[0])
                for phecode in () if overruled else phecodes_of(code):
                    self._mapped_to[phecode].add(position)
                    for height, step in enumerate(sorted(phecodes.lineage(phecode), reverse=True)):
                        self._below[Code("Phecode", step)].append((position, (rank, True, height)))

    def own(self, phenotype: Phenotype) -> set[int]:
        """Where a definition both includes and excludes a code, the more specific line wins."""
        excluded = self._nearest(phenotype.exclude)
        return {
            position
            for position, distance in self._nearest(phenotype.include).items()
            if position not in excluded or distance < excluded[position]
        }

    def history(self, phenotype: Phenotype) -> set[int]:
        return self.own(phenotype).intersection(self._nearest(phenotype.history))

    def related(self, phenotype: Phenotype) -> set[int]:
        return set().union(*(self._mapped_to.get(phecode, ()) for phecode in phenotype.exclusion_range))

    def _nearest(self, listed: Iterable[Code]) -> dict[int, _Distance]:
        reached = (pair for code in listed for pair in self._below.get(code, ()))
        return dict(sorted(reached, reverse=True))
