"""Writing vectors.parquet, which `vocabularies.vectors` reads."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phenorisk.embeddings.graph import Matrix
from phenorisk.vocabularies.vectors import VECTORS_FILE

KIND = "embeddings"


def write_vectors(nodes: pa.Table, vectors: Matrix, folder: Path) -> None:
    """A row of zeros means that nothing is known of the code, and is left out."""
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]).cast(pa.list_(pa.float32()))
    table = nodes.append_column("vector", column).filter(vectors.any(axis=1))
    pq.write_table(table, folder / VECTORS_FILE, use_dictionary=["vocabulary"], row_group_size=16_384)
