"""A phenotype's linear model: its features, their weights, and the codes that reach them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.features import SiteFeatures
from phenorisk.scoring.lookback import Window
from phenorisk.vocabularies.codes import Code, Domain
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.terminology import Terminology
from phenorisk.vocabularies.vectors import Vectors

Method = Literal["standard", "paper"]
Codings = tuple[Code, ...]

CANDIDATE_ONE_IN = 1000
_PAPER_DOMAINS = (Domain.DIAGNOSIS, Domain.DRUG, Domain.LAB)
_DOMAINS = {"paper": _PAPER_DOMAINS, "standard": (*_PAPER_DOMAINS, Domain.PROCEDURE)}
# Sums of multiples of this are exact in any order, so equal records tie exactly, in a batch or alone.
WEIGHT_STEP = 2.0**-26


@dataclass(frozen=True)
class Feature:
    code: Code
    name: str
    domain: Domain
    weight: float
    reached_by: tuple[Codings, ...]


@dataclass(frozen=True)
class Model:
    phenotype: Phenotype
    method: Method
    window: Window
    embeddings_checksum: str
    features: tuple[Feature, ...]
    """Heaviest first."""
    own: tuple[Codings, ...]
    related: tuple[Codings, ...]


@dataclass(frozen=True)
class Site:
    """All that a model is made from."""

    uses: Sequence[CodeUse]
    terminology: Terminology
    vectors: Vectors
    features: SiteFeatures

    def target(self, phenotype: Phenotype) -> Code | None:
        """The phenotype's phecode, or else the nearest one above it that has a vector."""
        return next(
            iter(self.terminology.nearest(Code("Phecode", phenotype.phecode), self.vectors.row)), None
        )


def build_models(
    site: Site,
    index: CodeIndex,
    phenotypes: Sequence[Phenotype],
    people_with: NDArray[np.int64],
    people: int,
    *,
    method: Method,
    window: Window,
    top_k: int,
) -> Iterator[Model]:
    """`people_with` counts, for each of the site's features, those of `people` who have it in the window."""
    features, vectors = site.features, site.vectors
    in_domain = np.array([domain in _DOMAINS[method] for domain in features.domains], bool)
    candidates = np.flatnonzero(in_domain & (people_with > 0) & (people_with * CANDIDATE_ONE_IN >= people))
    codes = [features.codes[column] for column in candidates]
    unit = vectors.unit(codes)
    candidate_index = CodeIndex([[code] for code in codes], site.terminology)
    by_feature = features.reach.tocsc()

    def codings(code_ids: Iterable[int]) -> tuple[Codings, ...]:
        return tuple(sorted({site.uses[code_id].code.codings for code_id in code_ids}))

    reached_by = [
        codings(by_feature.indices[by_feature.indptr[c] : by_feature.indptr[c + 1]]) for c in candidates
    ]
    for phenotype in phenotypes:
        target = site.target(phenotype)
        weights = unit @ vectors.unit([target])[0] if target else np.zeros(len(codes))
        weights = np.round(weights / WEIGHT_STEP) * WEIGHT_STEP
        if method == "standard":
            weights[list(candidate_index.own(phenotype))] = 0
        chosen = [
            Feature(
                codes[i],
                vectors.names[vectors.row[codes[i]]],
                features.domains[candidates[i]],
                float(weights[i]),
                reached_by[i],
            )
            for i in np.argsort(-weights, kind="stable")[:top_k].tolist()
            if weights[i] > 0
        ]
        own, related = codings(index.own(phenotype)), codings(index.related(phenotype))
        yield Model(phenotype, method, window, vectors.checksum, tuple(chosen), own, related)
