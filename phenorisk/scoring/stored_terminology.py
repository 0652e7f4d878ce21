"""What a run knew about codes, kept with its results so that a live record is read as the batch read it."""

import base64
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from phenorisk.scoring.model import Codings, Site
from phenorisk.scoring.withholding import main_vocabulary
from phenorisk.vocabularies import icd
from phenorisk.vocabularies.codes import ICD_DIAGNOSES, Code, Domain
from phenorisk.vocabularies.links import ASSOCIATED, codes_in, link_table
from phenorisk.vocabularies.terminology import Terminology

# The two sets of codes travel as links from a code to itself, so that all is one table.
_HAS_VECTOR, _FAMILIAR = "has_vector", "familiar"


@dataclass(frozen=True)
class StoredTerminology:
    terminology: Terminology
    with_vector: frozenset[Code]
    familiar: frozenset[Code]
    """The diagnoses of a site that records them in SNOMED, where many a finding has no phecode."""

    def can_read(self, diagnosis: Codings) -> bool:
        """Whether it is known which phenotypes, if any, the diagnosis means."""
        return any(
            code in self.familiar
            or (code.vocabulary in ICD_DIAGNOSES and icd.is_plausible(code))
            or self.terminology.phecodes(code)
            for code in diagnosis
        )


def pack_terminology(site: Site) -> str:
    """Parquet in Base64, which both databases load as any other text."""
    in_snomed = main_vocabulary(site.uses) == "SNOMED"
    diagnoses = (use.code.codings for use in site.uses if in_snomed and use.code.domain is Domain.DIAGNOSIS)
    familiar = sorted({code for codings in diagnoses for code in codings if code.vocabulary == "SNOMED"})
    parts = [
        site.terminology.links.filter(pc.field("relation") != ASSOCIATED),
        link_table(((code, code) for code in site.vectors.codes), _HAS_VECTOR, ""),
        link_table(((code, code) for code in familiar), _FAMILIAR, ""),
    ]
    file = pa.BufferOutputStream()
    pq.write_table(pa.concat_tables(parts), file, compression="zstd")
    return base64.b64encode(file.getvalue()).decode()


def unpack_terminology(content: str) -> StoredTerminology:
    links = pq.ParquetFile(pa.BufferReader(base64.b64decode(content))).read()
    with_vector, familiar = (
        frozenset(codes_in(links.filter(pc.field("relation") == name), "_1"))
        for name in (_HAS_VECTOR, _FAMILIAR)
    )
    return StoredTerminology(Terminology([links]), with_vector, familiar)
