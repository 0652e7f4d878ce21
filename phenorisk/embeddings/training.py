"""Training: mask edges, pass messages along the rest, and learn to restore them."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phenorisk.embeddings.contrast import Question, edge_weights, info_nce, questions
from phenorisk.embeddings.core import Core
from phenorisk.embeddings.devices import mixed_precision
from phenorisk.embeddings.graph import Indices, Mask, Matrix
from phenorisk.embeddings.hgt import Wiring
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.ranking import Trials
from phenorisk.embeddings.recipe import Recipe
from phenorisk.embeddings.sampling import Sampler
from phenorisk.errors import InputError
from phenorisk.progress import track
from phenorisk.vocabularies.links import ASSOCIATED, RELATIONS

_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT = 4_000
_ENOUGH_ASSOCIATIONS = 2_000
_WARM_UP_STEPS = 10
# Past this, a pass over all edges outgrows a few gigabytes and mini-batches take over.
WHOLE_PASS_EDGES = 8_000_000
_NEIGHBOURS_WHEN_TOO_BIG = 10
_NODES_PER_BATCH = 20_000


@dataclass(frozen=True)
class Passes:
    """Runs the network over a core: all of it, or the sampled surroundings of some nodes."""

    network: Network
    core: Core
    features: Tensor
    recipe: Recipe

    @cached_property
    def _wiring(self) -> Wiring:
        return self.network.wire(self.core.arcs, self.core.node_type)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler.of(self.core)

    @property
    def _too_big(self) -> bool:
        return len(self.core.head) > WHOLE_PASS_EDGES

    def masked(
        self, asked: list[Question], hidden: Mask, random: np.random.Generator
    ) -> tuple[Tensor, Indices]:
        """Vectors for the nodes that the questions name, and each core node's row in them."""
        if self.recipe.neighbours or self._too_big:
            seeds = [
                nodes
                for question in asked
                for nodes in (question.anchors, question.targets, question.negatives)
            ]
            return self._sampled(np.concatenate(seeds), hidden, random)
        mask = torch.as_tensor(hidden, device=self.features.device)
        return self.network(self.features, self._wiring, mask), np.arange(len(self.core))

    def _sampled(self, seeds: Indices, hidden: Mask, random: np.random.Generator) -> tuple[Tensor, Indices]:
        neighbours = self.recipe.neighbours or _NEIGHBOURS_WHEN_TOO_BIG
        nodes, arcs = self._sampler.around(seeds, self.recipe.layers, neighbours, hidden, random)
        position = np.zeros(len(self.core), np.int64)
        position[nodes] = np.arange(len(nodes))
        source, target, edge_type = (column[arcs] for column in self.core.arcs)
        wiring = self.network.wire(
            (position[source], position[target], edge_type), self.core.node_type[nodes]
        )
        return self.network(self.features[torch.as_tensor(nodes)], wiring), position

    @torch.no_grad()
    def vectors(self) -> Matrix:
        self.network.eval()
        # Smoothing weighs by degree, so a network that was trained on samples must be run on samples.
        if not (self._too_big or (self.recipe.neighbours and self.recipe.inductive)):
            return np.asarray(self.network(self.features, self._wiring).cpu())
        parts, nothing = [], np.zeros(2 * len(self.core.head), bool)
        for seeds in np.array_split(np.arange(len(self.core)), math.ceil(len(self.core) / _NODES_PER_BATCH)):
            vectors, position = self._sampled(seeds, nothing, np.random.default_rng(0))
            parts.append(vectors.cpu().numpy()[position[seeds]])
        return np.concatenate(parts)


@dataclass
class State:
    """All that a resumed training needs: its random choices follow from the seed and the step."""

    network: Network
    optimiser: torch.optim.Optimizer
    step: int = 0
    best_step: int = 0
    best_auc: float | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def fresh(cls, network: Network, recipe: Recipe) -> "State":
        rates = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay}
        return cls(network, torch.optim.AdamW(network.parameters(), fused=True, **rates))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Trainer:
    passes: Passes
    seed: int

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        return edge_weights(self.passes.core, self.passes.recipe.balance)

    @property
    def _batch(self) -> int:
        recipe = self.passes.recipe
        return min(recipe.batch_edges, math.ceil(recipe.masked_share * len(self.passes.core.head)))

    @property
    def steps(self) -> int:
        recipe = self.passes.recipe
        return math.ceil(
            min(recipe.epochs * len(self.passes.core.head) / self._batch, recipe.max_steps or math.inf)
        )

    def step(self, state: State) -> None:
        core, recipe = self.passes.core, self.passes.recipe
        random = np.random.default_rng([self.seed, state.step])
        torch.manual_seed(random.integers(2**63))
        edges = random.choice(len(core.head), self._batch, replace=False)
        asked = questions(core, edges, self._weights, recipe, random)
        hidden = np.zeros((2, len(core.head)), bool)
        hidden[:, edges] = True
        state.network.train()
        with mixed_precision(state.network.device):
            vectors, position = self.passes.masked(asked, hidden.ravel(), random)
        loss = info_nce(vectors, position, asked, recipe.temperature)
        if not loss.isfinite():
            raise InputError(f"Training diverged at step {state.step}. Lower the recipe's learning_rate.")
        state.optimiser.zero_grad()
        loss.backward()
        state.optimiser.param_groups[0]["lr"] = recipe.learning_rate * _rate(state.step, self.steps, recipe)
        state.optimiser.step()
        state.step += 1


def train(state: State, core: Core, features: Tensor, recipe: Recipe, seed: int) -> Iterator[State]:
    """Yields after each check on held-out edges. At the end the network holds the best weights."""
    core, trials = _hold_out(core, np.random.default_rng(seed))
    if not len(core.head):
        raise InputError("The graph has no edges to learn from.")
    trainer = Trainer(Passes(state.network, core, features, recipe), seed)
    for _ in track(range(state.step, trainer.steps), "Training"):
        if recipe.patience and state.step - state.best_step >= recipe.patience * recipe.check_every:
            break
        trainer.step(state)
        if state.step % recipe.check_every == 0 or state.step == trainer.steps:
            _check(state, trainer.passes, trials)
            yield state
    state.network.load_state_dict(state.best_weights)


def _rate(step: int, steps: int, recipe: Recipe) -> float:
    """A short warm-up and a straight decline. The paper's rate is constant."""
    return min((step + 1) / _WARM_UP_STEPS, 1.05 - step / steps, 1) if recipe.inductive else 1


def _hold_out(core: Core, random: np.random.Generator) -> tuple[Core, Trials]:
    """Associations where there are enough: a hierarchy is too easy to show when to stop."""
    candidates = np.flatnonzero(core.relation == RELATIONS.index(ASSOCIATED))
    if len(candidates) < _ENOUGH_ASSOCIATIONS:
        candidates = np.arange(len(core.head))
    held = random.choice(
        candidates, min(int(_HELD_OUT_SHARE * len(candidates)), _MAX_HELD_OUT), replace=False
    )
    trials = Trials.of(core.head[held], core.tail[held], core.vocabulary, core.adjacency, random)
    return core.with_edges(~np.isin(np.arange(len(core.head)), held)), trials


def _check(state: State, passes: Passes, trials: Trials) -> None:
    auc = trials.rank(passes.vectors()).auc if len(trials) else None
    if auc is None or state.best_auc is None or auc > state.best_auc or not passes.recipe.patience:
        state.best_step, state.best_auc = state.step, auc
        state.best_weights = copy.deepcopy(state.network.state_dict())
