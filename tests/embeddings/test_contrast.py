"""Negatives, the loss, neighbour sampling and ranking, each beside a plain version."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from phenorisk.embeddings.contrast import edge_weights, info_nce, questions
from phenorisk.embeddings.core import reduced, whole
from phenorisk.embeddings.graph import unit_rows
from phenorisk.embeddings.holdout import hide_source, hold_out_associations
from phenorisk.embeddings.ranking import Trials
from phenorisk.embeddings.recipe import PRESETS
from phenorisk.embeddings.sampling import Sampler
from tests.embeddings import organs

GRAPH = organs.graph()
CORE = whole(GRAPH)
LINKED = CORE.adjacency.toarray() > 0
seeds = given(seed=st.integers(0, 1000))
few = settings(max_examples=5)


@pytest.mark.parametrize("preset", PRESETS)
@few
@seeds
def test_the_loss_is_cross_entropy_over_non_neighbours_of_the_targets_vocabulary(preset, seed):
    random, recipe = np.random.default_rng(seed), PRESETS[preset]
    vectors = torch.as_tensor(unit_rows(random.normal(size=(len(CORE), 8))))
    edges = random.choice(len(CORE.head), 30, replace=False)
    asked = questions(CORE, edges, edge_weights(CORE, recipe.balance), recipe, random)
    expected = 0
    for question in asked:
        for asker, target, weight in zip(question.asker, question.targets, question.weights, strict=True):
            anchor, negatives = question.anchors[asker], question.negatives[~question.barred[asker]]
            assert LINKED[anchor, target] and not LINKED[anchor, negatives].any()
            assert len(negatives) <= recipe.negatives and set(CORE.vocabulary[negatives]) <= {
                CORE.vocabulary[target]
            }
            logits = vectors[[target, *negatives]] @ vectors[anchor] / recipe.temperature
            expected -= weight * logits.log_softmax(0)[0].item()
    assert info_nce(vectors, np.arange(len(CORE)), asked, recipe.temperature).item() == pytest.approx(
        expected, rel=1e-4
    )


def test_full_balance_weighs_every_relation_alike():
    assert set(np.bincount(CORE.relation, edge_weights(CORE, 1)).round(6)) - {0} == {1}


@few
@seeds
def test_sampling_takes_a_few_visible_arcs_into_each_node(seed):
    random, (source, target, _) = np.random.default_rng(seed), CORE.arcs
    hidden, start = random.random(len(source)) < 0.3, random.choice(len(CORE), 4)
    nodes, arcs = Sampler.of(CORE).around(start, 2, 3, hidden, random)
    assert not hidden[arcs].any() and len(set(arcs)) == len(arcs)
    assert set(nodes) == {*start, *source[arcs]}
    for node in {*start, *source[arcs[np.isin(target[arcs], start)]]}:
        assert (target[arcs] == node).sum() == min(3, (target[~hidden] == node).sum())


@few
@seeds
def test_auc_equals_scikit_learns(seed):
    random = np.random.default_rng(seed)
    # Few distinct vectors, so that there are ties.
    unit = np.eye(3, dtype=np.float32)[random.integers(3, size=len(CORE))]
    trials = Trials.of(CORE.head[:10], CORE.tail[:10], CORE.vocabulary, CORE.adjacency, random)
    aucs = []
    for anchor, target, decoys, fair in zip(*vars(trials).values(), strict=True):
        assert not LINKED[anchor, decoys[fair]].any() and set(CORE.vocabulary[decoys]) == {
            CORE.vocabulary[target]
        }
        aucs.append(roc_auc_score([1] + [0] * fair.sum(), unit[[target, *decoys[fair]]] @ unit[anchor]))
    assert trials.rank(unit).auc == pytest.approx(np.mean(aucs))


def test_hidden_pairs_are_gone_from_the_graph_that_is_trained_on():
    for split in (hold_out_associations(GRAPH, 0), hide_source(GRAPH, "labels", 0)):
        assert len(split.head) and LINKED[split.head, split.tail].all()
        assert not split.seen.adjacency[split.head, split.tail].any()


def test_leaves_stay_out_of_the_core_and_follow_their_phecode():
    core, (diseases, _, findings) = reduced(GRAPH), organs.members("lung")
    assert "SNOMED" not in GRAPH.vocabulary[core.rows]
    assert core.rows[core.spread[[GRAPH.row[findings[0]]]].indices].tolist() == [GRAPH.row[diseases[0]]]
