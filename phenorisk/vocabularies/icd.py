"""The ICD hierarchy, CMS's names and equivalences, and the phecodes of any ICD code."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice

from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Code, normalise
from phenorisk.vocabularies.package_data import cms_file

_NAME_FILES = {
    "ICD9CM": "ICD_9_CM_v32_master_descriptions/CMS32_DESC_LONG_DX.txt",
    "ICD10CM": "ICD_10_CM_2024_release/icd10cm-codes-2024.txt",
}
# Common WHO categories that ICD-10-CM dropped.
_WHO_ONLY = {
    "A16": "A15.9",  # respiratory tuberculosis, not confirmed
    **dict.fromkeys(("B21", "B22", "B23", "B24"), "B20"),  # HIV disease
    **dict.fromkeys(("E12", "E14"), "E13.9"),  # malnutrition-related and unspecified diabetes
    "F00": "G30.9",  # dementia in Alzheimer disease
    "G41": "G40.901",  # status epilepticus
    "I64": "I63.9",  # stroke, type not specified
    "I84": "K64.9",  # haemorrhoids
    "J46": "J45.902",  # status asthmaticus
    "K07": "M26.9",  # dentofacial anomalies
    "K10": "M27.9",  # other diseases of jaws
    "R02": "I96",  # gangrene
}


def parent(code: Code) -> Code | None:
    return Code(code.vocabulary, code.code[:-1].rstrip(".")) if "." in code.code else None


def lineage(code: Code) -> Iterator[Code]:
    """The code, then each ancestor up to its category."""
    step: Code | None = code
    while step:
        yield step
        step = parent(step)


def as_clinical_modification(code: Code) -> Code:
    """A WHO code borrows the ICD-10-CM code of the same spelling or, where CM has none, of that meaning."""
    if code.vocabulary not in ("ICD10", "ICD10CM"):
        return code
    return Code("ICD10CM", _WHO_ONLY.get(code.code[:3], code.code))


@cache
def names() -> Mapping[Code, str]:
    """Billable codes: ICD-9-CM version 32 and ICD-10-CM 2024."""
    return {
        normalise(vocabulary, code): name
        for vocabulary, file in _NAME_FILES.items()
        for code, name in (
            line.split(maxsplit=1) for line in cms_file(file).read_text("latin-1").splitlines()
        )
    }


@cache
def icd9_equivalents() -> Mapping[Code, tuple[Code, ...]]:
    """CMS's general equivalence mappings, from ICD-10-CM."""
    found: defaultdict[Code, tuple[Code, ...]] = defaultdict(tuple)
    with cms_file("icd10cmtoicd9gem.csv").open(newline="") as file:
        for icd10, icd9, _, _, no_map, *_ in csv.reader(file):
            if no_map == "0":
                found[normalise("ICD10CM", icd10)] += (normalise("ICD9CM", icd9),)
    return dict(found)


@cache
def _billable_below() -> Mapping[Code, list[Code]]:
    """For each heading, the billable codes under it."""
    below = defaultdict(list)
    for code in names():
        for heading in islice(lineage(code), 1, None):
            below[heading].append(code)
    return dict(below)


def is_known(code: Code) -> bool:
    """Whether the code is billable or in the phecode map."""
    code = as_clinical_modification(code)
    return code in phecodes.icd_map() or code in names()


def is_plausible(code: Code) -> bool:
    """A heading above billable codes, or a new or WHO code in a known ICD-10 category. ICD-9 is closed."""
    heading = code if code.vocabulary == "ICD9CM" else Code("ICD10CM", code.code[:3])
    return heading in _billable_below() or heading in names() or heading.code in _WHO_ONLY


def _by_children(heading: Code) -> tuple[str, ...]:
    """The unspecified child's phecodes, else those that its children share, if most of them have any."""
    mapped = phecodes.icd_map()
    if found := mapped.get(Code(heading.vocabulary, heading.code + ("9" if "." in heading.code else ".9"))):
        return found
    children = _billable_below().get(heading, [])
    known = [
        found for child in children if (found := next(filter(None, map(mapped.get, lineage(child))), ()))
    ]
    return phecodes.common_ancestors(known) if 2 * len(known) > len(children) else ()


@lru_cache(2**18)
def to_phecodes(code: Code) -> tuple[str, ...]:
    """By the map; else as the code's children, its nearest mapped parent or its ICD-9 equivalent."""
    code = as_clinical_modification(code)
    mapped = phecodes.icd_map()
    if code in mapped:
        return mapped[code]
    if code not in names() and (found := _by_children(code)):
        return found
    for ancestor in lineage(code):
        if ancestor in mapped:
            return mapped[ancestor]
    # The equivalences date from 2018: a code added since is found through the one that was split.
    for ancestor in lineage(code) if code.vocabulary == "ICD10CM" else ():
        if equivalents := icd9_equivalents().get(ancestor):
            # An equivalent that is itself unmapped is not followed to its parent: two guesses go wrong.
            return tuple(sorted({phecode for icd9 in equivalents for phecode in mapped.get(icd9, ())}))
    return ()
