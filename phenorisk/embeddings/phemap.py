"""PheMap: associations between phecodes and other codes, mined from medical texts."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from phenorisk.embeddings.graph import distinct
from phenorisk.embeddings.sources import Source, all_nodes, ends_of, read_columns, with_icd9_procedures
from phenorisk.errors import InputError
from phenorisk.vocabularies.links import ASSOCIATED, LINK_SCHEMA, normalised

PHEMAP_SOURCE = "phemap"


def read_phemap(file: Path) -> Source:
    """An edge for each pair of nonzero importance. A code's several descriptions are its synonyms."""
    rows = read_columns(file, ("tfidf", "phecode", "code", "source"), {"description": ""})
    try:
        importance = np.asarray(rows["tfidf"].cast(pa.float64()))
    except pa.ArrowInvalid:
        raise InputError(f"{file}: TFIDF holds a value that is not a number.") from None
    if not np.isfinite(importance).all():
        raise InputError(
            f"{file}: TFIDF is NaN or infinite in data row {np.isfinite(importance).argmin() + 1}."
        )
    rows = rows.filter(importance > 0)
    codes = pa.table({"vocabulary": rows["source"], "code": rows["code"], "name": rows["description"]})
    codes = normalised(with_icd9_procedures(codes))
    constants = {"vocabulary_2": "Phecode", "relation": ASSOCIATED, "source": PHEMAP_SOURCE}
    columns = {"vocabulary_1": codes["vocabulary"], "code_1": codes["code"], "code_2": rows["phecode"]}
    columns |= {name: pa.repeat(value, rows.num_rows) for name, value in constants.items()}
    links = distinct(normalised(pa.table(columns, LINK_SCHEMA), "_2"))
    return Source(all_nodes([distinct(codes), ends_of(links)]), links)
