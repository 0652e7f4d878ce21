"""What is kept of a resource until the resources that it points to have been seen: rows of numbers."""

from struct import Struct

import numpy as np
from numpy.typing import NDArray

# Plain integers, since these are packed once for every resource.
EVENT, ENCOUNTER, MEDICATION, WITHDRAWN, NOTHING, UNCLEAR_CLAIM_LINE = range(6)

ROW = np.dtype(
    [
        # Which version of which resource. Copies of one key in different scopes are different resources.
        ("key", "<u8"),
        ("scope", "<u4"),
        ("version", "<u4"),
        ("updated", "<f8"),
        # The name of the Patient; in a MEDICATION row, a name of the Medication itself.
        ("subject", "<u8"),
        ("server", "<u4"),
        # The reference itself names that server, rather than the place in which it was found.
        ("is_absolute", "?"),
        # A fact.
        ("kind", "u1"),
        ("flag", "i1"),
        ("day", "<i4"),
        ("code", "<u8"),
        # The Encounter that dates it; in an ENCOUNTER row, a name of the Encounter itself.
        ("encounter", "<u8"),
        # The Medication that has its code.
        ("medication", "<u8"),
        # A position among the people, once the subject has been found.
        ("person", "<i4"),
    ]
)
Rows = NDArray[np.void]

pack_source = Struct("<QIIdQI?").pack
pack_fact = Struct("<BbiQQQ4x").pack


def from_bytes(packed: bytes) -> Rows:
    return np.frombuffer(packed, ROW)


def joined(parts: list[Rows]) -> Rows:
    """numpy would copy them field by field."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([np.zeros(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(ROW)
