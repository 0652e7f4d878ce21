"""How soon the default recipe reaches the held-out AUC that the paper's recipe reaches in a fixed time.

    python -m benchmarks.embeddings.race GRAPH [--budget 300]

The paper's recipe runs at width 128 on HGTConv with sampled mini-batches. It takes the faster rate of the
authors' code (1e-4) and the cheaper negatives of their text (3). Its clock stops while it is judged.
The default's clock runs from the graph in memory to finished vectors, with no cached names.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from phenorisk.embeddings.fitting import fit
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.holdout import hold_out_associations, trials_of
from phenorisk.embeddings.model import Inputs
from phenorisk.embeddings.network import Network
from phenorisk.embeddings.plan import Plan
from phenorisk.embeddings.recipe import PRESETS
from phenorisk.embeddings.training import Passes, State, Trainer
from phenorisk.pipeline.settings import Settings
from tests.embeddings.reference_layer import ReferenceLayer

CHECKS = 10


def paper_curve(graph, trials, budget: float, seed: int) -> list[tuple[float, int, float]]:
    recipe = PRESETS["paper"].changed(width=128, heads=4, learning_rate=1e-4)
    torch.manual_seed(seed)
    inputs = Inputs.of(graph, None, recipe, seed)
    features = inputs.features(torch.device("cpu"))
    state = State.fresh(Network(recipe, features.shape[1], ReferenceLayer), recipe)
    trainer = Trainer(Passes(state.network, inputs.core, features, recipe), seed)
    spent, curve = 0.0, []
    for check in range(1, CHECKS + 1):
        while spent < budget * check / CHECKS:
            start = time.perf_counter()
            trainer.step(state)
            spent += time.perf_counter() - start
        curve.append((spent, state.step, trials.rank(trainer.passes.vectors()).auc))
        print("paper    {:6.1f} s  {:5} steps  AUC {:.3f}".format(*curve[-1]), flush=True)
    return curve


def default_time(graph, trials, target: float, encoder: str, seed: int) -> float | None:
    for steps in (1, 10, 30, 100, 0):
        recipe = PRESETS["default"].changed(**({"max_steps": steps} if steps else {}))
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            fitted = fit(graph, Plan(recipe, encoder, seed, "cpu", Path(cache)))
            seconds = time.perf_counter() - start
        auc = trials.rank(fitted.vectors).auc
        print(
            f"default  {seconds:6.1f} s  {fitted.steps:5} steps  AUC {auc:.3f}  names: {encoder}", flush=True
        )
        if auc >= target:
            return seconds
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--budget", type=float, default=300, help="seconds for the paper's recipe")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    graph = read_graph(given.graph)[0]
    split = hold_out_associations(graph, given.seed)
    trials = trials_of(split, graph, given.seed)[0]
    spent, _, best = max(
        paper_curve(split.seen, trials, given.budget, given.seed), key=lambda point: point[2]
    )
    for encoder in ("none", Settings().name_encoder):
        seconds = default_time(split.seen, trials, best, encoder, given.seed)
        print(
            f"  AUC {best:.3f} reached {spent / seconds:.1f} times sooner" if seconds else "  never reached"
        )


if __name__ == "__main__":
    main()
