"""Symptom arithmetic: how near the sum of symptoms comes to a disease, and how robustly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phenorisk.embeddings.graph import unit_rows
from phenorisk.embeddings.space import Entry, Space
from phenorisk.vocabularies import icd

REPEATS = 10


@dataclass(frozen=True)
class Composition:
    """A curve is the cosine to the disease after each symptom is added."""

    disease: Entry
    alone: list[float]
    curve: list[float]
    # Each symptom swapped for a code with the same parent.
    sibling_symptoms: list[list[float]]
    # The disease swapped for each phecode with the same parent.
    sibling_diseases: dict[str, list[float]]
    # A random code added first. The curve still has one value for each true symptom.
    random_symptom: list[list[float]]


def compose(space: Space, symptoms: Sequence[int], disease: int, seed: int) -> Composition:
    random = np.random.default_rng(seed)
    families = [_family(space, row) for row in symptoms]
    strays = random.choice(space.rows_in([space.vocabulary[symptoms[0]]]), REPEATS)
    return Composition(
        space.entry(disease),
        (space.unit[list(symptoms)] @ space.unit[disease]).tolist(),
        _curve(space, symptoms, disease),
        [_curve(space, [random.choice(family) for family in families], disease) for _ in range(REPEATS)],
        {
            str(space.vectors.codes[row]): _curve(space, symptoms, row)
            for row in _family(space, disease)
            if row != disease
        },
        [_curve(space, [stray, *symptoms], disease)[1:] for stray in strays],
    )


def _curve(space: Space, symptoms: Sequence[int], disease: int) -> list[float]:
    sums = np.cumsum(space.vectors.matrix[list(symptoms)], axis=0)
    return [float(cosine) for cosine in unit_rows(sums) @ space.unit[disease]]


def _family(space: Space, row: int) -> list[int]:
    """The code and those with its parent. ICD codes and phecodes nest by their decimals."""
    code = space.vectors.codes[row]
    if not (parent := icd.parent(code)):
        return [row]
    return [
        other
        for other, sibling in enumerate(space.vectors.codes)
        if sibling.code.startswith(parent.code) and icd.parent(sibling) == parent
    ]
