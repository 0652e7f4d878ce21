"""A phenotype's linear model: its features, their weights, and the codes that reach them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.calibration import Calibration, Traits
from phenorisk.scoring.features import SiteFeatures
from phenorisk.scoring.lookback import Timing, Window
from phenorisk.scoring.split import Split
from phenorisk.vocabularies.codes import Code, Domain
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype
from phenorisk.vocabularies.terminology import Terminology
from phenorisk.vocabularies.vectors import Vectors

Method = Literal["standard", "paper", "tuned"]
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
    timing: Timing = Timing.WINDOW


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
    split: Split | None = None
    """Set if it has learned from the site's people."""
    calibration: Calibration | None = None

    @property
    def gives_probability(self) -> bool:
        return bool(self.calibration and self.calibration.checked)

    def probability(self, score: Floats, people: Traits) -> Floats | None:
        """It holds for `scored` people only."""
        return (
            self.calibration.probability(score, people)
            if self.calibration and self.gives_probability
            else None
        )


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

    def codings(self, code_ids: Iterable[int]) -> tuple[Codings, ...]:
        return tuple(sorted({self.uses[code_id].code.codings for code_id in code_ids}))


def on_grid(weights: Floats) -> Floats:
    return np.round(weights / WEIGHT_STEP) * WEIGHT_STEP


def unweighted_features(site: Site, columns: Rows, method: Method) -> list[Feature]:
    """Those of the site's features in `columns` that are in the method's domains."""
    features, vectors, by_feature = site.features, site.vectors, site.features.reach.tocsc()
    return [
        Feature(
            features.codes[c],
            vectors.names[vectors.row[features.codes[c]]],
            features.domains[c],
            0.0,
            site.codings(by_feature.indices[by_feature.indptr[c] : by_feature.indptr[c + 1]]),
        )
        for c in columns.tolist()
        if features.domains[c] in _DOMAINS[method]
    ]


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
    common = np.flatnonzero((people_with > 0) & (people_with * CANDIDATE_ONE_IN >= people))
    candidates, vectors = unweighted_features(site, common, method), site.vectors
    unit = vectors.unit([feature.code for feature in candidates])
    candidate_index = CodeIndex([[feature.code] for feature in candidates], site.terminology)
    for phenotype in phenotypes:
        target = site.target(phenotype)
        weights = on_grid(unit @ vectors.unit([target])[0] if target else np.zeros(len(candidates)))
        if method == "standard":
            weights[list(candidate_index.own(phenotype))] = 0
        chosen = [
            replace(candidates[i], weight=float(weights[i]))
            for i in np.argsort(-weights, kind="stable")[:top_k].tolist()
            if weights[i] > 0
        ]
        own, related = site.codings(index.own(phenotype)), site.codings(index.related(phenotype))
        yield Model(phenotype, method, window, vectors.checksum, tuple(chosen), own, related)
