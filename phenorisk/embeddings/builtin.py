"""The graph's built-in part: phecodes 1.2, phecodeX, and the ICD codes that they group.

ICD chapters and phecode categories are left out: they are the labels that clustering is judged by.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import pyarrow as pa
import pyarrow.csv

from phenorisk.embeddings.sources import Source, node_table
from phenorisk.vocabularies import icd, phecodes
from phenorisk.vocabularies.codes import Code, normalise
from phenorisk.vocabularies.links import IS_A, MAPS_TO, link_table
from phenorisk.vocabularies.package_data import cms_file, phecode_file

Pairs = Iterator[tuple[Code, Code]]


@cache
def builtin_source() -> Source:
    names = {Code("Phecode", code): entry.name for code, entry in phecodes.catalogue().items()}
    x_names, x_map = _phecode_x()
    mapped = {*phecodes.icd_map(), *x_map}
    diagnoses = mapped | {Code(code.vocabulary, code.code.partition(".")[0]) for code in mapped}
    blocks = _icd10_blocks()
    links = [
        link_table(_hierarchy(names), IS_A, "phecode_hierarchy"),
        link_table(_hierarchy(x_names), IS_A, "phecodex_hierarchy"),
        link_table(((code, x) for code, xs in x_map.items() for x in xs), MAPS_TO, "phecodex_map"),
        link_table(_equivalences(diagnoses), MAPS_TO, "cms_gem"),
        link_table(_in_blocks(diagnoses, blocks), IS_A, "icd_blocks"),
        icd_links(diagnoses, diagnoses),
    ]
    names |= x_names | blocks | {code: icd.names().get(code, "") for code in diagnoses}
    return Source(node_table(names.items()), pa.concat_tables(links))


def icd_links(codes: Iterable[Code], known: set[Code]) -> pa.Table:
    """Each ICD code's phecodes, and its nearest ancestor among the known codes."""
    listed = list(codes)
    mappings = ((code, Code("Phecode", phecode)) for code in listed for phecode in icd.to_phecodes(code))
    return pa.concat_tables(
        [
            link_table(mappings, MAPS_TO, "phecode_map"),
            link_table(_nearest_ancestors(listed, known), IS_A, "icd_hierarchy"),
        ]
    )


def _nearest_ancestors(codes: Iterable[Code], known: set[Code]) -> Pairs:
    for code in codes:
        above = (ancestor for ancestor in icd.lineage(code) if ancestor != code and ancestor in known)
        if "-" not in code.code and (nearest := next(above, None)):
            yield code, nearest


def _hierarchy(codes: Mapping[Code, str]) -> Pairs:
    # Phecodes nest by their decimals, as ICD codes do.
    return _nearest_ancestors(codes, set(codes))


def _phecode_x() -> tuple[dict[Code, str], dict[Code, set[Code]]]:
    """The names, and each ICD code's most specific phecodes: the file also lists all their ancestors."""
    columns = ["phecode", "phecode_string", "ICD", "flag"]
    options = pyarrow.csv.ConvertOptions(
        include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
    )
    rows = pyarrow.csv.read_csv(phecode_file("phecodeX.csv"), convert_options=options).to_pydict()
    names = {
        Code("PhecodeX", x): name
        for x, name in dict(zip(rows["phecode"], rows["phecode_string"], strict=True)).items()
    }
    listed: dict[tuple[str, str], set[str]] = {}
    for x, flag, code in zip(rows["phecode"], rows["flag"], rows["ICD"], strict=True):
        listed.setdefault((flag, code), set()).add(x)
    return names, {
        normalise("ICD9CM" if flag == "9" else "ICD10CM", code): {
            Code("PhecodeX", x) for x in xs.difference(map(phecodes.parent, xs))
        }
        for (flag, code), xs in listed.items()
        if "-" not in code
    }


def _equivalences(known: set[Code]) -> Pairs:
    for code, equivalents in icd.icd9_equivalents().items():
        if code in known:
            yield from ((code, icd9) for icd9 in equivalents if icd9 in known)


def _icd10_blocks() -> dict[Code, str]:
    blocks = json.loads(cms_file("icd10cmblocks.json").read_bytes())
    return {Code("ICD10CM", span): name for span, name in blocks.items() if "-" in span}


def _in_blocks(known: set[Code], blocks: Iterable[Code]) -> Pairs:
    categories = [code for code in known if code.vocabulary == "ICD10CM" and len(code.code) == 3]
    for block in blocks:
        first, last = block.code.split("-")
        yield from ((category, block) for category in categories if first <= category.code <= last)
