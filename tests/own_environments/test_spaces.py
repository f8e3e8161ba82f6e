"""Properties of random nested spaces."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple, flatten, unflatten

from mfrl.envs.observers import Inputs
from mfrl.evaluation.calls import request_for
from mfrl.training.api import plan_call
from mfrl.training.assembly import assemble
from mfrl.training.communicator import Communicator


def nested(random, leaves, depth=0):
    if depth == 2 or random.random() < 0.35:
        return leaves[random.integers(len(leaves))](random)
    parts = [nested(random, leaves, depth + 1) for _ in range(random.integers(1, 4))]
    return (
        Tuple(parts) if random.random() < 0.5 else Dict({f"key{9 - index}": each for index, each in enumerate(parts)})
    )


FINITE = [
    lambda random: Discrete(random.integers(1, 5), start=random.integers(-3, 3)),
    lambda random: MultiDiscrete(random.integers(1, 4, 2), start=random.integers(-2, 2, 2)),
    lambda random: MultiDiscrete(random.integers(1, 4, (2, 2))),
    lambda random: MultiBinary(int(random.integers(1, 4))),
]
OTHER_ACTIONS = [
    lambda random: Box(-1, 1, (2,), np.int32),
    lambda random: OneOf([Discrete(2), Box(0, 1, (1,))]),
    lambda random: Box(random.choice([-np.inf, -3, 0.25]), random.choice([np.inf, 0.5]), (random.integers(1, 3),)),
]
ARRAYS = [
    lambda random: Box(0, random.choice([1, 100, 1e6]), (random.integers(1, 4),)),
    lambda random: Box(0, 1, [(17, 20, 1), (2, 19, 22), (18, 17), (3, 3, 2)][random.integers(4)]),
]


def random_mask(space, random):
    """As Gymnasium's `sample` takes it."""

    def over(options):
        return (np.arange(options) == random.integers(options)).astype(np.int8) | (random.random(options) < 0.3)

    def each(counts):
        return tuple(map(each, counts)) if np.ndim(counts) else over(counts)

    if isinstance(space, Dict):
        return {key: random_mask(part, random) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(random_mask(part, random) for part in space)
    if isinstance(space, MultiBinary):
        return random.integers(3, size=space.shape).astype(np.int8)
    return each(space.n if isinstance(space, Discrete) else space.nvec)


def obeys(space, mask, action):
    if isinstance(space, Dict | Tuple):
        return all(
            obeys(space[key], mask[key], action[key]) for key in (mask if isinstance(mask, dict) else range(len(mask)))
        )
    if isinstance(space, MultiBinary):
        return ((mask == 2) | (mask == action)).all()
    options = np.asarray(action - space.start)
    return all(at(mask, index)[option] for index, option in np.ndenumerate(options))


def at(mask, index):
    return at(mask[index[0]], index[1:]) if index else mask


def build(env, algo):
    keys = {"algo": algo, "worlds": 1, "batch_size": 8, "steps": 10**6, "precision": "float32", "algo.reuse": 1}
    trainer = assemble(plan_call(request_for("train", env, [], keys)).config, Communicator())
    trainer.warm_up()
    return trainer


@pytest.mark.parametrize("seed", range(24))
def test_every_action_lies_in_its_space_and_obeys_its_mask(signs, seed):
    random, masked = np.random.default_rng(seed), seed % 3 > 0
    space, taken = nested(random, FINITE if masked else FINITE + OTHER_ACTIONS * 2), []

    class Strict(signs):
        def deal(self):
            self.masks = {agent: random_mask(space, random) if masked else None for agent in self.possible_agents}
            return {a: {"observation": seen, "action_mask": self.masks[a]} for a, seen in super().deal().items()}

        def step(self, actions):
            for agent, action in actions.items():
                assert action in space and (not masked or obeys(space, self.masks[agent], action))
                taken.append(action)
            return super().step(actions)

    env = partial(Strict, does=space, read=lambda action: hash(str(action)) % 3)
    trainer = build(env, "mfq" if seed % 3 == 1 else "mfac")
    trainer.iterate(0)
    policy, game = trainer.policy(), env()
    observations, _ = game.reset(seed=0)
    policy.reset(env=game)
    game.step(policy(observations))
    assert len(taken) > 20 and trainer.progress.updates


@pytest.mark.parametrize("seed", range(12))
def test_every_entry_of_an_observation_can_change_the_output(signs, seed):
    random = np.random.default_rng(seed)
    space = nested(random, [FINITE[3], *ARRAYS * 2], depth=1)
    space.seed(seed)
    trainer = build(partial(signs, sees=space, show=lambda _: space.sample()), "ac")
    buffer, model = trainer.worlds.buffer, copy.deepcopy(trainer.learners[0].model)

    def features(entries):
        buffer.show(0, [0], {"a_0": unflatten(space, entries)}, {})
        return trainer.observer.observe(trainer.worlds).features[0].numpy()

    size = len(flatten(space, space.sample()))
    entries = np.concatenate([np.zeros((1, size)), np.eye(size)])
    inputs = trainer.observer.observe(trainer.worlds).inputs(torch.zeros(len(entries), dtype=torch.int64))
    rows, changed = torch.from_numpy(np.stack([features(each) for each in entries])), False
    for background in torch.rand(3, rows.shape[1]):  # one may leave a unit switched off
        value = model(Inputs(rows + background, *inputs[1:])).log_policy
        changed |= (value[1:] != value[0]).any(1)
    assert changed.all()
