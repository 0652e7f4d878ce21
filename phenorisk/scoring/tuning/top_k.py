"""Choosing how many of a model's features to keep."""

from dataclasses import replace

import numpy as np

from phenorisk.scoring.model import Model
from phenorisk.scoring.validation.discrimination import concordance, wins
from phenorisk.scoring.validation.findings import Estimate, Metric
from phenorisk.scoring.validation.observations import Observations
from phenorisk.scoring.validation.sets import Sets

_SIZES = (5, 10, 25, 50, 100, 150, 300, 1000, 3000)


def choose_k(
    model: Model, sets: Sets, seen: Observations, random: np.random.Generator
) -> tuple[Model, list[Metric]]:
    """The k with the best concordance, and the smallest of equals. The figures are the choice's own."""
    weights = np.array([feature.weight for feature in model.features])
    tried = {
        k: concordance(*wins(sets, seen.features[:, :k] @ weights[:k]), random)
        for k in sorted({min(k, len(weights)) for k in (*_SIZES, len(weights))})
    }
    best = max(tried, key=lambda k: tried[k].value or 0)
    metrics = [Metric("selection_concordance", found, len(sets), f"k={k}") for k, found in tried.items()]
    return replace(model, features=model.features[:best]), [
        *metrics,
        Metric("chosen_k", Estimate(float(best))),
    ]
