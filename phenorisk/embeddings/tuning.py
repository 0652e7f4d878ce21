"""A search for the recipe that best restores held-out associations."""

from collections.abc import Callable
from typing import Any

import optuna

from phenorisk.embeddings.recipe import Recipe
from phenorisk.progress import track

_INDUCTIVE: dict[str, list[Any]] = {
    "layers": [1, 2, 3],
    "width": [64, 128, 256],
    "dropout": [0.0, 0.1, 0.2, 0.3],
    "learning_rate": [1e-3, 3e-3, 1e-2],
    "temperature": [0.03, 0.05, 0.1, 0.2],
    "balance": [0.0, 0.25, 0.5],
    "masked_share": [0.2, 0.3, 0.5],
    "name_share": [0.15, 0.25, 0.35, 0.5],
}
# The paper's second search.
_PUBLISHED: dict[str, list[Any]] = {
    "learning_rate": [1e-5, 1e-4, 1e-3],
    "neighbours": [5, 10, 20],
    "negatives": [3, 5, 10],
}


def search(
    start: Recipe, judge: Callable[[Recipe], float], trials: int, seed: int
) -> list[tuple[Recipe, float]]:
    """Each recipe tried, with its score. The first is `start`, so the best is never worse."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    grid = _INDUCTIVE if start.inductive else _PUBLISHED
    first = {name: getattr(start, name) for name in grid}
    choices = {name: list(dict.fromkeys([first[name], *values])) for name, values in grid.items()}
    if "width" in choices:
        choices["width"] = [width for width in choices["width"] if width % start.heads == 0]
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial(first)
    tried: dict[Recipe, float] = {}
    for _ in track(range(trials), "Trials"):
        trial = study.ask()
        recipe = start.changed(
            **{name: trial.suggest_categorical(name, values) for name, values in choices.items()}
        )
        if recipe not in tried:
            tried[recipe] = judge(recipe)
        study.tell(trial, tried[recipe])
    return list(tried.items())
