"""Hiding edges from a training, to ask afterwards whether its vectors find them."""

from dataclasses import dataclass

import numpy as np

from phenorisk.embeddings.graph import Graph, Indices, Mask, symmetric
from phenorisk.embeddings.ranking import Trials
from phenorisk.embeddings.simplify import DRUG_CLASS_SOURCE
from phenorisk.errors import InputError
from phenorisk.vocabularies.links import ASSOCIATED

_SHARE = 0.1
_MAX_PAIRS = 20_000


@dataclass(frozen=True)
class Split:
    seen: Graph
    head: Indices
    tail: Indices


def hold_out_associations(graph: Graph, seed: int) -> Split | None:
    """A tenth of the pairs that are associated and linked in no other way. None if there are under ten."""
    graph = _underived(graph)
    associated = graph.has_relation(ASSOCIATED)
    pairs = np.setdiff1d(graph.pair[associated], graph.pair[~associated])
    held = np.random.default_rng(seed).choice(pairs, min(int(_SHARE * len(pairs)), _MAX_PAIRS), replace=False)
    return _split(graph, np.isin(graph.pair, held), seed) if len(held) else None


def hide_source(graph: Graph, source: str, seed: int) -> Split:
    graph = _underived(graph)
    hidden = graph.has_source(source)
    if not hidden.any():
        known = ", ".join(sorted(graph.edges["source"].unique().to_pylist()))
        raise InputError(f"The graph has no source {source!r}. Its sources are {known}.")
    split = _split(graph, hidden, seed)
    if not len(split.head):
        raise InputError(f"Other sources give every edge of {source}, so hiding it hides nothing.")
    return split


def _underived(graph: Graph) -> Graph:
    """A drug class's edges repeat those of its drugs, and would give a hidden one away."""
    return graph.with_edges(~graph.has_source(DRUG_CLASS_SOURCE))


def _split(graph: Graph, hidden: Mask, seed: int) -> Split:
    pairs = np.setdiff1d(graph.pair[hidden], graph.pair[~hidden])
    pairs = np.random.default_rng(seed).permutation(pairs)[:_MAX_PAIRS]
    return Split(graph.with_edges(~hidden), pairs // len(graph), pairs % len(graph))


def trials_of(split: Split, whole: Graph, seed: int) -> tuple[Trials, Trials]:
    """With decoys from the target's vocabulary, and with decoys that also have about as many associations.

    Popularity alone does well against the first kind.
    """
    vocabulary = np.unique(whole.vocabulary, return_inverse=True)[1]
    associations = split.seen.with_edges(split.seen.has_relation(ASSOCIATED)).degree
    linked = whole.adjacency + symmetric(split.head, split.tail, len(whole))
    plain, matched = (
        Trials.of(split.head, split.tail, stratum, linked, np.random.default_rng(seed))
        for stratum in (vocabulary, strata(vocabulary, associations))
    )
    return plain, matched


def strata(group: Indices, count: Indices) -> Indices:
    """Splits each group by the order of magnitude, in base two, of a count."""
    return np.asarray(group * 64 + np.log2(count + 1).astype(np.int64))
