"""Many phenotypes' references, for ranking one person on all of them at once.

A large site's references come to gigabytes, and one person touches a few pages of each. So they lie in mapped
temporary files, which the system may drop from memory. They are distributions, and name nobody.
"""

from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.reference import Reference
from phenorisk.scoring.strata import CELLS


class ReferenceShelf:
    """`add` each reference, then `close`, then ask for `percentiles`."""

    def __init__(self, folder: Path | None) -> None:
        self._files = [TemporaryFile(dir=folder) for _ in range(3)]  # noqa: SIM115 (`close` does it)
        self._sizes: list[int] = []
        self._first_groups: list[int] = []

    def add(self, reference: Reference) -> None:
        knots, percentiles, groups = self._files
        self._first_groups.append(len(self._sizes))
        groups.write(reference.strata.group_of_cell.tobytes())
        for group in reference.groups:
            knots.write(group.knots.astype(np.float64).tobytes())
            percentiles.write(group.percentiles.tobytes())
            self._sizes.append(len(group.knots))

    def close(self) -> None:
        kinds = (np.float64, np.float64, np.uint8)
        self._knots, self._percentiles, groups = map(_mapped, self._files, kinds)
        self._group_of_cell = groups.reshape(-1, CELLS)
        self._bounds, self._everyone = np.cumsum([0, *self._sizes]), np.array(self._first_groups)

    def percentiles(self, scores: Floats, cell: int) -> tuple[Floats, Floats]:
        """Of one score for each reference: among everyone, and within the stratum of the cell."""
        stratum = self._everyone + self._group_of_cell[:, cell]
        return self._search(scores, self._everyone), self._search(scores, stratum)

    def _search(self, scores: Floats, groups: Rows) -> Floats:
        """A binary search in every group, in step. Each group's last knot is infinity."""
        low, high = self._bounds[groups], self._bounds[groups + 1] - 1
        while (low < high).any():
            middle = (low + high) // 2
            above = self._knots[middle] < scores
            low, high = np.where(above, middle + 1, low), np.where(above, high, middle)
        return np.asarray(self._percentiles[low])


def _mapped(file: IO[bytes], kind: type) -> NDArray[Any]:
    with file:
        file.flush()
        return np.asarray(np.memmap(file, kind, "r"))
