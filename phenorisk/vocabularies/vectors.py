"""Reading an embeddings folder or a bare vectors.parquet: what scoring needs of it, with no torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from phenorisk.errors import InputError
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import LINK_SCHEMA, codes_in, normalised

FORMAT_VERSION = 1
VECTORS_FILE = "vectors.parquet"
CROSSWALK_FILE = "crosswalk.parquet"
MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True)
class Vectors:
    codes: list[Code]
    names: list[str]
    matrix: NDArray[np.float32]
    crosswalk: pa.Table
    checksum: str

    @cached_property
    def row(self) -> Mapping[Code, int]:
        return {code: row for row, code in enumerate(self.codes)}

    def unit(self, codes: list[Code]) -> NDArray[np.float64]:
        """The codes' vectors at length one, so that a dot product is a cosine. Zero stays zero."""
        vectors = self.matrix[[self.row[code] for code in codes]].astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        unit: NDArray[np.float64] = vectors / np.where(lengths > 0, lengths, 1)
        return unit


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_vectors(path: Path) -> Vectors:
    file = path / VECTORS_FILE if path.is_dir() else path
    table = _read_parquet(file, ("vocabulary", "code", "vector"))
    checksum = sha256(file)
    crosswalk = LINK_SCHEMA.empty_table()
    if path.is_dir():
        _check_manifest(path, checksum)
        if (path / CROSSWALK_FILE).exists():
            crosswalk = _read_parquet(path / CROSSWALK_FILE, tuple(LINK_SCHEMA.names)).select(
                LINK_SCHEMA.names
            )
    spelled = pa.table({name: table[name].cast(pa.string()) for name in ("vocabulary", "code")})
    names = table["name"].to_pylist() if "name" in table.column_names else [""] * table.num_rows
    vectors = Vectors(
        list(codes_in(normalised(spelled))),
        [name or "" for name in names],
        _matrix(file, table["vector"].combine_chunks()),
        crosswalk.cast(LINK_SCHEMA),
        checksum,
    )
    if len(vectors.row) < len(vectors.codes):
        twice = next(code for row, code in enumerate(vectors.codes) if vectors.row[code] != row)
        raise InputError(f"{file} has two vectors for {twice}.")
    return vectors


def _read_parquet(file: Path, required: tuple[str, ...]) -> pa.Table:
    if not file.is_file():
        raise InputError(f"{file} does not exist. Give an embeddings folder or a {VECTORS_FILE} file.")
    try:
        table = pq.ParquetFile(file).read()
    except (OSError, pa.ArrowException):
        raise InputError(f"{file} is not a readable Parquet file.") from None
    for name in required:
        if name not in table.column_names:
            raise InputError(f"{file} has no column {name}. It needs {', '.join(required)}.")
        if table[name].null_count:
            raise InputError(f"{file} has rows with no {name}.")
    return table


def _check_manifest(folder: Path, vectors_checksum: str) -> None:
    file = folder / MANIFEST_FILE
    if not file.exists():
        return
    try:
        manifest = json.loads(file.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
        checksums = {} if newer else dict(manifest["checksums"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not an embeddings manifest.") from None
    if newer:
        raise InputError(
            f"{file} has format version {manifest['format_version']}, and this phenorisk reads up to "
            f"{FORMAT_VERSION}. Upgrade phenorisk."
        )
    for name in (VECTORS_FILE, CROSSWALK_FILE):
        if name not in checksums:
            continue
        listed = folder / name
        actual = vectors_checksum if name == VECTORS_FILE else listed.exists() and sha256(listed)
        if actual != checksums[name]:
            raise InputError(
                f"{listed} does not match the checksum in {MANIFEST_FILE}. Copy the folder again."
            )


def _matrix(file: Path, column: pa.Array) -> NDArray[np.float32]:
    try:
        column = column.cast(pa.large_list(pa.float32()))
    except pa.ArrowException:
        raise InputError(f"{file}: the column vector must be a list of numbers.") from None
    widths = sorted(pc.unique(pc.list_value_length(column)).to_pylist())
    if len(widths) > 1:
        raise InputError(f"{file} mixes vectors of width {widths[0]} and {widths[-1]}.")
    if not any(widths):
        raise InputError(f"{file} holds no vectors.")
    matrix: NDArray[np.float32] = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, widths[0])
    if not np.isfinite(matrix).all():
        raise InputError(f"{file} has vectors with NaN, infinite or missing values.")
    return matrix
