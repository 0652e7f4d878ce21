"""Where a resource is there more than once, the latest version counts, in whatever order they came."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from phenorisk.fhir_adapter.rows import ROW, WITHDRAWN, Rows, joined

_WHOLE_ROW = np.dtype((np.void, ROW.itemsize))
Whose = Callable[[Rows], NDArray[np.int32]]
"""Each row's person, or -1."""


def latest(rows: Rows, whose: Whose) -> tuple[Rows, int]:
    """The rows that count, and the number of resources whose latest version is another person's.

    `rows` has every row of each key in it. Withdrawn resources go, and repeated rows count once.
    """
    order = np.argsort(rows["key"])
    key = rows["key"][order]
    shared = np.zeros(len(rows), bool)
    same = np.flatnonzero(key[1:] == key[:-1])
    shared[order[same]] = shared[order[same + 1]] = True
    alone = rows.compress(~shared & (rows["kind"] != WITHDRAWN))
    if not len(same):
        return alone, 0
    kept, moved = _latest_of_several(rows.compress(shared), whose)
    return joined([alone, kept]), moved


def _latest_of_several(rows: Rows, whose: Whose) -> tuple[Rows, int]:
    rows = np.unique(rows.view(_WHOLE_ROW)).view(ROW)
    resource = _resources(rows)
    # Version counters decide if every copy has one, and then the time of the update.
    version = np.where(_of_group(np.minimum, rows["version"], resource) > 0, rows["version"], 0)
    newest = version == _of_group(np.maximum, version, resource)
    updated = np.where(newest, rows["updated"], -np.inf)
    newest &= updated == _of_group(np.maximum, updated, resource)
    # Copies that nothing puts in order all count, unless one of the same patient takes it back.
    withdrawn = newest & (rows["kind"] == WITHDRAWN)
    of_patient = resource.astype(np.uint64) ^ rows["subject"]
    moved = 0 if newest.all() else _moved(resource, newest, whose(rows))
    return rows.compress(newest & ~np.isin(of_patient, of_patient[withdrawn])), moved


def _moved(resource: NDArray[np.intp], newest: NDArray[np.bool_], person: NDArray[np.int32]) -> int:
    pair, known = resource << 32 | person + 1, person >= 0
    lost = known & ~np.isin(pair, pair[newest]) & np.isin(resource, resource[newest & known])
    return len(np.unique(resource[lost]))


def _resources(rows: Rows) -> NDArray[np.intp]:
    """A number for each resource. A copy of no known scope is of the same resource, if only one is known."""
    key = np.unique(rows["key"], return_inverse=True)[1]
    highest = _of_group(np.maximum, rows["scope"], key)
    scope = np.where(rows["scope"] == 0, highest, rows["scope"])
    scope = np.where(_of_group(np.minimum, scope, key) == highest, 0, rows["scope"])
    return np.unique(key << 32 | scope, return_inverse=True)[1] if scope.any() else key


def _of_group(extreme: np.ufunc, values: NDArray[np.generic], group: NDArray[np.intp]) -> NDArray[np.float64]:
    result = np.empty(len(group), np.float64)
    result[group] = numbers = values.astype(np.float64)
    extreme.at(result, group, numbers)
    return result[group]
