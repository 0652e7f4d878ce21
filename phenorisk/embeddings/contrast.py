"""The contrastive task: tell the far end of a masked edge from non-neighbours of its vocabulary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from phenorisk.embeddings.core import Core
from phenorisk.embeddings.graph import Indices, Mask
from phenorisk.embeddings.recipe import Recipe


@dataclass(frozen=True)
class Question:
    """The edges whose targets are of one vocabulary. `asker` is each edge's position in `anchors`."""

    anchors: Indices
    asker: Indices
    targets: Indices
    weights: NDArray[np.float64]
    negatives: Indices
    barred: Mask  # anchors x negatives


def edge_weights(core: Core, balance: float) -> NDArray[np.float64]:
    """At a balance of one, each relation between each two vocabularies counts the same, whatever its size."""
    ends = np.sort(np.stack([core.vocabulary[core.head], core.vocabulary[core.tail]]), axis=0)
    _, group, sizes = np.unique(
        np.vstack([ends, core.relation]), axis=1, return_inverse=True, return_counts=True
    )
    return np.asarray(sizes[group].astype(np.float64) ** -balance)


def questions(
    core: Core, edges: Indices, weights: NDArray[np.float64], recipe: Recipe, random: np.random.Generator
) -> list[Question]:
    """With shared negatives each edge is asked from both ends, else from one at random."""
    ends = np.stack([core.head[edges], core.tail[edges]])
    if recipe.shared_negatives:
        (anchor, target), weights = np.hstack([ends, ends[::-1]]), np.tile(weights[edges], 2)
    else:
        (anchor, target), weights = random.permuted(ends, axis=0), weights[edges]
    asked = []
    for vocabulary in np.unique(core.vocabulary[target]):
        ours = core.vocabulary[target] == vocabulary
        anchors, asker = np.unique(anchor[ours], return_inverse=True)
        pool = np.flatnonzero(core.vocabulary == vocabulary)
        negatives, barred = _negatives(core.adjacency, anchors, pool, recipe, random)
        asked.append(Question(anchors, asker, target[ours], weights[ours] / weights.sum(), negatives, barred))
    return asked


def _negatives(
    adjacency: Any, anchors: Indices, pool: Indices, recipe: Recipe, random: np.random.Generator
) -> tuple[Indices, Mask]:
    if recipe.shared_negatives:
        negatives = random.choice(pool, min(recipe.negatives, len(pool)), replace=False)
    else:
        negatives = random.choice(pool, recipe.negatives * len(anchors))
    barred = adjacency[anchors][:, negatives].astype(bool).toarray() | (anchors[:, None] == negatives)
    if not recipe.shared_negatives:
        barred |= np.arange(len(anchors))[:, None] != np.arange(len(negatives)) // recipe.negatives
    return negatives, barred


def info_nce(vectors: Tensor, position: Indices, asked: list[Question], temperature: float) -> Tensor:
    """`position` gives the row of `vectors` for each node of the core."""

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=vectors.device)

    # One gather for all questions: its backward pass allocates a gradient for every node.
    wanted = [
        nodes for question in asked for nodes in (question.anchors, question.targets, question.negatives)
    ]
    rows = vectors.index_select(0, tensor(position[np.concatenate(wanted)])).split(list(map(len, wanted)))
    loss = vectors.new_zeros(())
    for question, anchors, targets, negatives in zip(asked, rows[::3], rows[1::3], rows[2::3], strict=True):
        anchors, asker = anchors / temperature, tensor(question.asker)
        against = (anchors @ negatives.T).masked_fill_(tensor(question.barred), -1e4).logsumexp(1)
        margin = against.index_select(0, asker) - (anchors.index_select(0, asker) * targets).sum(1)
        loss = loss + (softplus(margin) * tensor(question.weights).float()).sum()
    return loss
