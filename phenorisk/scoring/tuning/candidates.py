"""The features from which a tuned model may choose: each code, at each timing."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.lookback import Timing
from phenorisk.scoring.model import Model, Site, unweighted_features
from phenorisk.scoring.validation.findings import SMALLEST_COUNT
from phenorisk.vocabularies.codes import Domain
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotype

MOST_FEATURES = 5_000
_FLAGS = (Timing.HIGH, Timing.LOW)


@dataclass(frozen=True)
class Candidates:
    model: Model
    """It has them all, with no weights, for the Scorer to find in records."""
    code: Rows
    """For each feature, its row of `unit`."""
    unit: Floats
    index: CodeIndex

    def usable(self, phenotype: Phenotype, features: csr_array, person: Rows) -> Rows:
        """Those that enough people have. Rarer ones teach little, and a stored model would name them."""
        _, whose = np.unique(person, return_inverse=True)
        rows = csr_array((np.ones(len(person), bool), (whose, np.arange(len(person)))))
        people = np.bincount((rows @ features).indices, minlength=len(self.code))
        people[np.isin(self.code, list(self.index.own(phenotype)))] = 0
        commonest = np.argsort(-people, kind="stable")[:MOST_FEATURES]
        return np.sort(commonest[people[commonest] >= SMALLEST_COUNT])


def find_candidates(site: Site, template: Model) -> Candidates:
    # This only saves work: whatever it leaves out, `usable` would too.
    at_most = np.array([use.people for use in site.uses]) @ site.features.reach
    plain = unweighted_features(site, np.flatnonzero(at_most >= SMALLEST_COUNT), "standard")
    timed = [
        (number, replace(feature, timing=timing))
        for timing in Timing
        for number, feature in enumerate(plain)
        if timing not in _FLAGS or feature.domain is Domain.LAB
    ]
    # Whether someone has the phenotype is for each cohort to say: this model serves them all.
    anyone = replace(template.phenotype, sex=None)
    return Candidates(
        replace(template, phenotype=anyone, features=tuple(f for _, f in timed), own=(), related=()),
        np.array([number for number, _ in timed], np.int64),
        site.vectors.unit([feature.code for feature in plain]),
        CodeIndex([[feature.code] for feature in plain], site.terminology),
    )
