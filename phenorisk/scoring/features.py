"""Which features the site's codes reach. Each distinct code is resolved once."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.lookback import Lookback
from phenorisk.vocabularies.codes import DOMAIN_OF, Code, Domain
from phenorisk.vocabularies.terminology import Terminology


@dataclass(frozen=True)
class SiteFeatures:
    codes: list[Code]
    domains: list[Domain]
    reach: csr_array
    """The site's clinical codes by features."""

    @cached_property
    def resolved(self) -> NDArray[np.bool_]:
        """For each of the site's clinical codes."""
        reaches_any: NDArray[np.bool_] = np.diff(self.reach.indptr) > 0
        return reaches_any

    def people_with(self, lookback: Lookback) -> NDArray[np.int64]:
        return np.bincount((lookback.recent @ self.reach).indices, minlength=len(self.codes))


def resolve(uses: Sequence[CodeUse], terminology: Terminology, with_vector: Container[Code]) -> SiteFeatures:
    """An event counts through the first of its codings that leads to a vector."""
    nearest = cache(lambda code: terminology.nearest(code, with_vector))
    reached = [next(filter(None, map(nearest, use.code.codings)), ()) for use in uses]
    # A SNOMED code has no domain of its own. A finding is a diagnosis whichever table it was filed in, so
    # that no later row, filed elsewhere, can change today's candidates.
    domains = [Domain.DIAGNOSIS if use.code.domain is Domain.OBSERVATION else use.code.domain for use in uses]
    pairs = {
        (feature, domain) for domain, features in zip(domains, reached, strict=True) for feature in features
    }
    usual = dict(sorted(pairs, reverse=True))
    codes = sorted(usual)
    column = {code: number for number, code in enumerate(codes)}
    return SiteFeatures(
        codes,
        [DOMAIN_OF.get(code.vocabulary, usual[code]) for code in codes],
        incidence(([column[feature] for feature in features] for features in reached), len(codes)),
    )


def incidence(rows: Iterable[Iterable[int]], columns: int) -> csr_array:
    """A boolean matrix, in whose products a sum is an `or`."""
    listed = [sorted(row) for row in rows]
    indices = np.array([column for row in listed for column in row], np.int32)
    starts = np.cumsum([0, *map(len, listed)], dtype=np.int32)
    return csr_array((np.ones(len(indices), bool), indices, starts), shape=(len(listed), columns))
