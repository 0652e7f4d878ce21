"""A scorecard: one phenotype's model and reference, as stored with the results."""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from phenorisk.errors import InputError
from phenorisk.scoring.model import Model
from phenorisk.scoring.reference import Reference

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scorecard:
    model: Model
    reference: Reference


@dataclass(frozen=True)
class Packed:
    scorecard_id: str
    """The SHA-256 of the JSON, so it does not depend on the compressor."""
    content: bytes
    """JSON, compressed with Zstandard."""


def pack(scorecard: Scorecard) -> Packed:
    document = msgspec.json.encode(scorecard, enc_hook=np.ndarray.tolist, order="deterministic")
    return Packed(hashlib.sha256(document).hexdigest(), pa.compress(document, "zstd", asbytes=True))


def unpack(packed: Packed, format_version: int) -> Scorecard:
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"The stored scorecard has format version {format_version}, and this phenorisk reads up to "
            f"{FORMAT_VERSION}. Upgrade phenorisk."
        )
    try:
        document = pa.CompressedInputStream(pa.BufferReader(packed.content), "zstd").read()
    except OSError:
        document = b""
    if hashlib.sha256(document).hexdigest() != packed.scorecard_id:
        raise InputError(f"The stored scorecard {packed.scorecard_id[:12]} is damaged. Score again.")
    return msgspec.json.decode(document, type=Scorecard, dec_hook=_array)


def _array(_: Any, values: list[float | None]) -> Any:
    """JSON has no infinity: the last knot is written as null."""
    return np.array([np.inf if value is None else value for value in values])
