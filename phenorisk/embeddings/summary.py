"""A graph in numbers, so that a thin one is plain to see."""

from collections import Counter
from typing import Any

import numpy as np

from phenorisk.embeddings.graph import Graph
from phenorisk.vocabularies.links import RELATIONS


def summarise(graph: Graph) -> dict[str, Any]:
    names, vocabulary = np.unique(graph.vocabulary, return_inverse=True)
    # An edge that several sources give counts once.
    once = np.unique(graph.pair * len(RELATIONS) + graph.relation, return_index=True)[1]
    ends = np.sort([vocabulary[graph.head[once]], vocabulary[graph.tail[once]]], axis=0)
    counts = np.zeros((len(names), len(names), len(RELATIONS)), np.int64)
    np.add.at(counts, (*ends, graph.relation[once]), 1)
    return {
        "nodes": len(graph),
        "edges": len(once),
        "crosswalk_rows": graph.crosswalk.num_rows,
        "nodes_by_vocabulary": dict(zip(names.tolist(), np.bincount(vocabulary).tolist(), strict=True)),
        "edges_by_source": dict(sorted(Counter(graph.edges["source"].to_pylist()).items())),
        "vocabulary_pairs": [
            {"vocabulary_1": str(names[first]), "vocabulary_2": str(names[second])}
            | dict(zip(RELATIONS, counts[first, second].tolist(), strict=True))
            for first, second in np.argwhere(counts.any(axis=2))
        ],
    }
