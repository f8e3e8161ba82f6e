"""Converts a checkpoint that version 0.1 saved, as it is read. It had one buffer, and other names and orders."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mfrl.learners.base import Learner
from mfrl.players.policy import Policy
from mfrl.training.trainer import Trainer

LAYERS_THEN = ("network.image", "network.features", "mean_field", "field", "network.trunk", "critic", "duel", "actor")
FIELDS_THEN = {"neighbours": "census", "action_mask": "allowed"}


def checkpoint(old: Mapping[str, Tensor], trainer: Trainer, exact: bool) -> tuple[dict[str, Tensor], list[Any]]:
    """One rank's state, and the rivals' policies. What 0.1 did not keep comes from the new `trainer`."""
    state = {name: tensor.clone() for name, tensor in trainer.state().items()}
    state |= {name: tensor for name, tensor in old.items() if name.startswith(("worlds.", "random"))}
    state["cycles"], added = old["counters"]
    state["games.reward"] = old["game.reward"]
    state["games.took_part"] = old.get("worlds.fielded", trainer.worlds.alive)
    state["games.length"] = old.get("worlds.cycle", state["games.length"])

    for index, learner in enumerate(trainer.learners):
        prefix, order = f"learner{index}.", _order(learner)
        for name in learner.state():
            then = old[prefix + {"target.weights": "target", "target.temperature": "temperature"}.get(name, name)]
            state[prefix + name] = then[order] if then.dim() else then
        for name in learner.buffer.fields if exact else ():
            then = old.get(f"experience.{FIELDS_THEN.get(name, name)}", old["experience.allowed"][..., :0])
            state[f"buffer{index}.{name}"] = then[:, learner.buffer.slots.cpu()]
        state[f"buffer{index}.added"] = added

    # Past selves and rivals had the present self's temperature, and the rivals' weights came first in the pool.
    count, order = len(trainer.config.self_play.rivals), _order(trainer.learners[0])
    for name in state.keys() & {f"opponents.{name}" for name in trainer.opponents.state()} - {"opponents.holders"}:
        holder, part = name.split(".")[2:]
        if part == "temperature":
            state[name] = old["learner0.temperature"].expand_as(state[name])
        elif exact or holder == "pool":
            state[name] = old[f"past.{holder}"][count if holder == "pool" else 0 :][..., order]
    state["opponents.holders"].fill_(count)
    return state, [_rival(vector[order], old["learner0.temperature"], trainer) for vector in old["past.pool"][:count]]


def _order(learner: Learner) -> Tensor:
    """Where each of the learner's weights stood in 0.1's vector."""
    sizes = {name: each.numel() for name, each in learner.weights.parameters.items()}
    then = [name for layer in LAYERS_THEN for name in sizes if name.startswith(f"{layer}.")]
    places = dict(zip(then, torch.arange(sum(sizes.values())).split([sizes[name] for name in then]), strict=True))
    return torch.cat([places[name] for name in sizes])


def _rival(vector: Tensor, temperature: Tensor, trainer: Trainer) -> Policy:
    like, parameters = trainer.policy(), trainer.learners[0].weights.parameters
    pieces = zip(parameters.items(), vector.split([each.numel() for each in parameters.values()]), strict=True)
    weights = {f"0.{name}": piece.view(each.shape).clone() for (name, each), piece in pieces}
    return Policy(like.description, {name: weights.get(name, temperature) for name in like.weights})
