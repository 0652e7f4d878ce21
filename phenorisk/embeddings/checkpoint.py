"""A training's state in one safetensors file, from which it goes on as if never stopped."""

import json
import logging
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from phenorisk.embeddings.folders import write_file
from phenorisk.embeddings.training import State

_PROGRESS = ("step", "best_step", "best_auc")

log = logging.getLogger(__name__)


def save(state: State, file: Path, identity: str) -> None:
    groups = {"now": state.network.state_dict(), "best": state.best_weights}
    groups |= {str(number): moments for number, moments in state.optimiser.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": value for group, held in groups.items() for name, value in held.items()}
    progress = json.dumps({name: getattr(state, name) for name in _PROGRESS})
    write_file(file, safetensors.torch.save(tensors, {"identity": identity, "progress": progress}))


def restore(state: State, file: Path, identity: str) -> None:
    """Does nothing unless the file is from a training with the same graph, recipe, encoder and seed."""
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(file, "pt") as saved:
            notes = saved.metadata() or {}
            if notes.get("identity") != identity:
                return
            for key in saved.keys():  # noqa: SIM118
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = saved.get_tensor(key).clone()
    except (OSError, SafetensorError):
        return
    state.network.load_state_dict(groups.pop("now"))
    state.best_weights = groups.pop("best")
    moments = {int(number): held for number, held in groups.items()}
    state.optimiser.load_state_dict(state.optimiser.state_dict() | {"state": moments})
    for name, value in json.loads(notes["progress"]).items():
        setattr(state, name, value)
    log.info("Resuming from step %d.", state.step)
