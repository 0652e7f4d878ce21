"""Phecodes 1.2: their hierarchy, sex and exclusion ranges, and the ICD codes that map to them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.package_data import phecode_file

Sex = Literal["male", "female"]
_SEXES: dict[str, Sex] = {"Male": "male", "Female": "female"}


@dataclass(frozen=True)
class Phecode:
    code: str
    name: str
    category: str
    sex: Sex | None
    exclusion_range: frozenset[str]


@cache
def _rows() -> pa.Table:
    as_text = dict.fromkeys(("phecode", "ICD", "exclude_range", "phecode_unrolled"), pa.string())
    table = pyarrow.csv.read_csv(
        phecode_file("phecode12.csv"), convert_options=pyarrow.csv.ConvertOptions(column_types=as_text)
    )
    # The file repeats each mapping for every ancestor of its phecode.
    return table.filter(pc.equal(table["phecode"], table["phecode_unrolled"]))


@cache
def catalogue() -> Mapping[str, Phecode]:
    columns = ["phecode", "phecode_string", "phecode_category", "sex", "exclude_range"]
    rows = _rows().group_by(columns).aggregate([]).sort_by("phecode")
    return {
        code: Phecode(
            code, name, category, _SEXES.get(sex), frozenset([code, *filter(None, near.split(","))])
        )
        for code, name, category, sex, near in zip(*(rows[c].to_pylist() for c in columns), strict=True)
    }


@cache
def icd_map() -> Mapping[Code, tuple[str, ...]]:
    """The published map, for ICD-9-CM and ICD-10-CM, with no fallback."""
    rows = _rows()
    found: defaultdict[Code, tuple[str, ...]] = defaultdict(tuple)
    columns = (rows["flag"], pc.ascii_upper(rows["ICD"]), rows["phecode"])
    for version, icd, phecode in zip(*(column.to_pylist() for column in columns), strict=True):
        code = Code("ICD9CM" if version == 9 else "ICD10CM", icd)
        if "-" not in icd and phecode not in found[code]:
            found[code] += (phecode,)
    return dict(found)


def parent(phecode: str) -> str | None:
    return phecode[:-1].rstrip(".") if "." in phecode else None


@cache
def lineage(phecode: str) -> frozenset[str]:
    """The phecode and its ancestors."""
    above = parent(phecode)
    return frozenset([phecode]) | (lineage(above) if above else frozenset())


def rolled_up(phecodes: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*map(lineage, phecodes))


def common_ancestors(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """The most specific phecodes that every group reaches; none if they disagree."""
    reached = [rolled_up(group) for group in groups]
    shared = frozenset.intersection(*reached) if reached else frozenset()
    return tuple(sorted(shared.difference(map(parent, shared))))
