"""From a graph to a trained model and its vectors."""

from dataclasses import dataclass
from pathlib import Path

import torch

from phenorisk.embeddings import checkpoint
from phenorisk.embeddings.devices import choose_device
from phenorisk.embeddings.graph import Graph, Matrix
from phenorisk.embeddings.model import Inputs, Model
from phenorisk.embeddings.names import NameEncoder, encoder_for, name_vectors
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.plan import Plan
from phenorisk.embeddings.training import State, train
from phenorisk.progress import stage


@dataclass(frozen=True)
class Fitted:
    model: Model
    encoder: NameEncoder | None
    vectors: Matrix
    steps: int
    held_out_auc: float | None


def names_of(graph: Graph, plan: Plan) -> Matrix:
    return name_vectors(
        graph, encoder_for(plan.name_encoder, graph, plan.cache_dir, choose_device(plan.device))
    )


def fit(graph: Graph, plan: Plan, checkpoint_file: Path | None = None) -> Fitted:
    device = choose_device(plan.device)
    encoder = encoder_for(plan.name_encoder, graph, plan.cache_dir, device) if plan.recipe.inductive else None
    inputs = Inputs.of(graph, encoder, plan.recipe, plan.seed)
    features = inputs.features(device)
    identity = plan.identity(graph) if checkpoint_file else ""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(plan.seed)
        state = State.fresh(Network(plan.recipe, features.shape[1]).to(device), plan.recipe)
        if checkpoint_file:
            checkpoint.restore(state, checkpoint_file, identity)
        for _ in train(state, inputs.core, features, plan.recipe, plan.seed):
            if checkpoint_file:
                checkpoint.save(state, checkpoint_file, identity)
    with stage("Embedding every code"):
        model = Model.of(plan.recipe, state.network, inputs)
        return Fitted(model, encoder, model.embed(inputs), state.step, state.best_auc)
