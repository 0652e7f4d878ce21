"""What a code means: its phecodes, the codes above it, and the nearest codes that have a vector."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.vocabularies import icd, phecodes
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Code
from phenorisk.vocabularies.links import IS_A, LINK_SCHEMA, MAPS_TO, codes_in

# Where codes of several vocabularies are equally near, an event counts in the first of these.
_PREFERRED = ("ICD10CM", "ICD9CM", "ICD10", "Phecode", "SNOMED", "RxNorm", "LOINC", "CPT4", "ATC")
_ICD_TO_SNOMED = pc.field("vocabulary_1").isin(ICD_DIAGNOSES) & (pc.field("vocabulary_2") == "SNOMED")
_TO_ICD = pc.field("vocabulary_2").isin(ICD_DIAGNOSES)


def _lookup(links: pa.Table, start: str, end: str) -> Callable[[Code], list[Code]]:
    """Most of a crosswalk is never looked at, so its rows stay in Arrow until they are."""
    keys = pc.binary_join_element_wise(links[f"vocabulary{start}"], links[f"code{start}"], "\t")
    encoded = keys.combine_chunks().dictionary_encode()
    position = {key: number for number, key in enumerate(encoded.dictionary.to_pylist())}
    numbers = encoded.indices.to_numpy()
    bounds = np.concatenate([[0], np.bincount(numbers).cumsum()])
    ends = links.select([f"vocabulary{end}", f"code{end}"]).take(np.argsort(numbers, kind="stable"))

    @lru_cache(2**18)  # bounded, since a server is asked about any code
    def linked(code: Code) -> list[Code]:
        number = position.get("\t".join(code))
        if number is None:
            return []
        return sorted(set(codes_in(ends[bounds[number] : bounds[number + 1]], end)) - {code})

    return linked


class Terminology:
    """The built-in maps, joined with a site's vocabulary tables and crosswalks."""

    def __init__(self, tables: Iterable[pa.Table] = ()) -> None:
        self.links = links = pa.concat_tables([LINK_SCHEMA.empty_table(), *tables])
        self._maps = links.filter(pc.field("relation") == MAPS_TO)
        self._maps_to = _lookup(self._maps, "_1", "_2")
        self._is_a = _lookup(links.filter(pc.field("relation") == IS_A), "_1", "_2")
        self._icd_sources = _lookup(self._maps.filter(_ICD_TO_SNOMED), "_2", "_1")

    def phecodes(self, code: Code) -> tuple[str, ...]:
        """The code's own mapping, else that of the nearest codes above it that have one."""
        for level in _levels(code, self._above):
            mapped = [found for step in level if (found := self._mapped(step)) is not None]
            if mapped:
                return tuple(sorted({phecode for found in mapped for phecode in found}))
        return ()

    def mapped_codes(self) -> set[Code]:
        """The codes that the site's tables and crosswalks give a phecode, directly or through ICD."""
        to_phecode = self._maps.filter(pc.field("vocabulary_2") == "Phecode")
        return {*codes_in(to_phecode, "_1"), *codes_in(self._maps.filter(_ICD_TO_SNOMED), "_2")}

    def phecodes_of_vocabulary(self, vocabulary: str) -> frozenset[str]:
        """Every phecode that some code of the vocabulary maps to, or below."""
        codes = self.mapped_codes().union(codes_in(self._maps.filter(_TO_ICD), "_1"))
        found = {
            phecode for code in codes if code.vocabulary == vocabulary for phecode in self.phecodes(code)
        }
        built_in = icd.as_clinical_modification(Code(vocabulary, "")).vocabulary
        found.update(*(to for code, to in phecodes.icd_map().items() if code.vocabulary == built_in))
        return phecodes.rolled_up(phecodes.catalogue() if vocabulary == "Phecode" else found)

    def broader(self, code: Code) -> Iterator[list[Code]]:
        """The code, then level by level the codes that it implies."""
        return _levels(code, self._above)

    def borrows(self, code: Code) -> bool:
        """Whether a WHO ICD-10 code has to be read as ICD-10-CM, for want of a WHO map."""
        return code.vocabulary == "ICD10" and not self._given_for_icd(code)

    def nearest(self, code: Code, wanted: Container[Code]) -> tuple[Code, ...]:
        """The closest of the wanted codes, all at one level and of one vocabulary."""
        for level in _levels(code, self._next_best):
            if found := [step for step in level if step in wanted]:
                order = (code.vocabulary, *_PREFERRED, *sorted(step.vocabulary for step in found))
                vocabulary = min((step.vocabulary for step in found), key=order.index)
                return tuple(step for step in found if step.vocabulary == vocabulary)
        return ()

    def _mapped(self, code: Code) -> tuple[str, ...] | None:
        """None where nothing maps the code, and no phecodes where its ICD sources disagree."""
        if code.vocabulary == "Phecode":
            return (code.code,)
        if code.vocabulary in ICD_DIAGNOSES:
            return self._given_for_icd(code) or icd.to_phecodes(code)
        if given := self._given(code):
            return given
        sources = [self._mapped(source) for source in self._icd_sources(code)]
        if not sources:
            return None
        known = [found for found in sources if found]
        return phecodes.common_ancestors(known) if 2 * len(known) >= len(sources) else ()

    def _given(self, code: Code) -> tuple[str, ...]:
        return tuple(target.code for target in self._maps_to(code) if target.vocabulary == "Phecode")

    def _given_for_icd(self, code: Code) -> tuple[str, ...]:
        """A site's own mapping wins, unless the built-in map has a nearer code."""
        for step in icd.lineage(code):
            if given := self._given(step):
                return given
            if icd.as_clinical_modification(step) in phecodes.icd_map():
                break
        return ()

    def _above(self, code: Code) -> list[Code]:
        # Maps out of ICD are approximate, so only its own hierarchy says what an ICD code implies.
        if code.vocabulary in ICD_DIAGNOSES:
            return [parent] if (parent := icd.parent(code)) else []
        if code.vocabulary == "Phecode":
            return []
        return [step for step in (*self._maps_to(code), *self._is_a(code)) if step.vocabulary != "Phecode"]

    def _next_best(self, code: Code) -> list[Code]:
        if code.vocabulary == "Phecode":
            return [Code("Phecode", above)] if (above := phecodes.parent(code.code)) else []
        steps = [*self._maps_to(code), *self._is_a(code), *self._above(code)]
        if icd.as_clinical_modification(code) != code:
            steps = [step for step in steps if step != icd.parent(code)] + [
                icd.as_clinical_modification(code)
            ]
        return steps + [Code("Phecode", phecode) for phecode in self._mapped(code) or ()]


def _levels(code: Code, step: Callable[[Code], list[Code]]) -> Iterator[list[Code]]:
    seen = {code}
    level = [code]
    while level:
        yield level
        level = sorted({following for current in level for following in step(current)} - seen)
        seen.update(level)
