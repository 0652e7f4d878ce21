"""The features from which a tuned model may choose: each code, at each timing."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from phenorisk.scoring.arrays import Floats, Rows
from phenorisk.scoring.lookback import Timing
from phenorisk.scoring.model import Model, Site, unweighted_features
from phenorisk.scoring.tuning.prior import Prior, patterns, prior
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

    def usable(self, phenotype: Phenotype, features: csr_array) -> Rows:
        """The commonest in these rows, so that no record of a held-out person has a say."""
        rows = np.bincount(features.indices, minlength=len(self.code))
        rows[np.isin(self.code, list(self.index.own(phenotype)))] = 0
        commonest = np.argsort(-rows, kind="stable")[:MOST_FEATURES]
        return np.sort(commonest[rows[commonest] > 0])

    def prior(self, columns: Rows, features: csr_array, target: Floats) -> Prior:
        codes, of_column = np.unique(self.code[columns], return_inverse=True)
        ever = np.flatnonzero([feature.timing is Timing.EVER for feature in self.model.features])
        timings = [self.model.features[column].timing for column in columns]
        return prior(
            self.unit[codes][of_column], target, patterns(features[:, ever[codes]])[of_column], timings
        )


def find_candidates(site: Site, template: Model) -> Candidates:
    plain = unweighted_features(site, np.arange(len(site.features.codes)), "standard")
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
