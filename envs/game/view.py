"""One world of a mean-field game as a PettingZoo environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from numpy.typing import NDArray

import mfrl.envs
from mfrl.envs.game.worlds import GameWorlds
from mfrl.envs.pettingzoo.view import WorldView, check_actions, check_seed
from mfrl.games.validation import population_tensor


class GameEnv(WorldView):
    """An observation is the agent's population, its state, the time and the shock. `infos` has its `action_mask`."""

    def __init__(self, game: Any = "ring", *, render_mode: str | None = None, **options: Any) -> None:
        """`options` are the other keys of `env=game`, such as `agents`."""
        super().__init__("game_v0", render_mode, options)
        world = mfrl.envs.make("game", seed=None, game=game, **options)
        assert isinstance(world, GameWorlds)
        self.world, names = world, world.team_names
        self.possible_agents = [f"{names[slot % len(names)]}_{slot // len(names)}" for slot in range(len(world.team))]
        self.agents = self.possible_agents[:]
        self.action_spaces = {agent: Discrete(world.game.actions) for agent in self.agents}
        self.observation_spaces = dict.fromkeys(self.agents, MultiDiscrete([*world.outline.sizes]))
        self.state_space = Box(0, 1, world.game.shape[:-1])
        self._started = False

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict[str, NDArray], dict[str, dict]]:
        """`options={"initial": shares}` says where the agents start."""
        world = self.world
        if seed is not None:
            world.seed(check_seed(seed))
        world.reset()
        if options and "initial" in options:
            initial = population_tensor(options["initial"], world.game.shape[:-1], "the initial population")
            world.begin(~world.finished, initial.cpu())
        self.agents, self._started = self.possible_agents[:], True
        return self._shown()

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        world, agents = self.world, self.agents
        chosen = torch.tensor(check_actions(self, actions, world.game.actions, self._started))[None]
        world.check(chosen)
        rewards = dict(zip(agents, world.play(chosen).reward[0].tolist(), strict=True))
        over, (observations, infos) = bool(world.finished), self._shown()
        self.agents = [] if over else agents
        if self.render_mode == "human":
            self.render()
        return observations, rewards, dict.fromkeys(agents, over), dict.fromkeys(agents, False), infos

    def _shown(self) -> tuple[dict[str, NDArray], dict[str, dict]]:
        world, agents = self.world, self.possible_agents
        parts = world.team, world.state[0], world.cycle.clamp(max=world.game.horizon), world.shock
        observations = torch.stack(torch.broadcast_tensors(*parts), 1).numpy()
        masks = ({"action_mask": mask} for mask in world.action_mask()[0].to(torch.int8).numpy())
        return dict(zip(agents, observations, strict=True)), dict(zip(agents, masks, strict=True))

    def state(self) -> NDArray:
        """The share of each population in each state."""
        return self.world.shares().float().numpy().reshape(self.state_space.shape)

    def frame(self) -> NDArray:
        return np.array(self.world.picture())
