"""Whether vectors group by the classes that training never saw: organ systems and ATC's first level."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, silhouette_score

from phenorisk.embeddings.graph import Matrix
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Code

_CLASSES = 10
_RUNS = 5


def class_of(code: Code) -> str | None:
    if code.vocabulary == "Phecode" and (entry := phecodes.catalogue().get(code.code)):
        return entry.category if entry.category not in ("", "NULL") else None
    return f"ATC {code.code[0]}" if code.vocabulary == "ATC" else None


def labelled(codes: Sequence[Code], vocabulary: str) -> dict[int, str]:
    """The class of each row in the vocabulary's ten largest classes. Of ATC, level 4 alone."""
    classes = {
        row: label
        for row, code in enumerate(codes)
        if code.vocabulary == vocabulary and (vocabulary != "ATC" or len(code.code) == 5)
        if (label := class_of(code))
    }
    largest = dict(Counter(classes.values()).most_common(_CLASSES))
    usable = 2 <= len(largest) < sum(largest.values())
    return {row: label for row, label in classes.items() if usable and label in largest}


def agreement(unit: Matrix, labels: Sequence[str], seed: int) -> dict[str, float]:
    """K-means against the classes, as the mean of several runs. The silhouette is that of the classes."""
    found = [
        KMeans(len(set(labels)), n_init=10, random_state=state).fit_predict(unit)
        for state in np.random.default_rng(seed).integers(2**31, size=_RUNS)
    ]
    return {
        "ari": float(np.mean([adjusted_rand_score(labels, clusters) for clusters in found])),
        "ami": float(np.mean([adjusted_mutual_info_score(labels, clusters) for clusters in found])),
        "silhouette": float(silhouette_score(unit, labels, metric="cosine")),
    }
