"""One rank's worlds and learners: play a few steps, then learn from them."""

import math
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfrl.learners.actor_critic import ActorCritic
from mfrl.learners.base import Learner
from mfrl.learners.experience import Experience
from mfrl.learners.q import QLearner
from mfrl.models.acting import Seat, decide
from mfrl.models.networks import Inputs, Network
from mfrl.players.policy import Policy
from mfrl.training.config import TrainConfig
from mfrl.training.figures import Means, Stopwatch
from mfrl.training.machine import make_worlds, rank_device
from mfrl.training.past_selves import PastSelves, opponents_seats
from mfrl.training.ranks import Ranks


@dataclass
class Progress:
    """Totals over all ranks."""

    agent_steps: int = 0
    games: int = 0
    cycles: int = 0  # steps of each world
    updates: int = 0
    seconds: float = 0.0


class Trainer:
    def __init__(self, config: TrainConfig, ranks: Ranks, start: Policy | None = None) -> None:
        assert config.worlds and config.batch_size and config.memory_mb and config.threads, "suit the config first"
        self.config, self.ranks, algo = config, ranks, config.algo
        torch.set_num_threads(config.threads)
        device = rank_device(config.device)
        world_seed, acting_seed = np.random.SeedSequence([config.seed, ranks.rank]).generate_state(2).tolist()
        self.random = torch.Generator(device).manual_seed(acting_seed)
        self.worlds = worlds = make_worlds(config, config.worlds, device, world_seed)
        self.sensor = worlds.sensor(algo.mean_field.neighbourhood)

        observation, allowed = self.sensor.read()
        example = Inputs(*(part.flatten(0, 1) for part in (observation, self.sensor.census(), allowed)))
        steps = algo.replay if algo.learner == "q" else algo.rollout + 1
        self.experience = Experience(example, steps, config.memory_mb, on_policy=algo.learner != "q")

        seat_of = opponents_seats(worlds, config.self_play)
        teams = (
            [worlds.team >= 0]
            if config.self_play.shared
            else [worlds.team == team for team in range(len(worlds.team_names))]
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)  # the same first weights on every rank
            specs = self.sensor.spec.each(len(teams))
            networks = [Network(spec, config.network, algo, config.precision) for spec in specs]
        if start:
            start.copy_into(networks)
        learner: Any = QLearner if algo.learner == "q" else ActorCritic
        self.learners: list[Learner] = [
            learner(network.to(device), algo, self.experience, (team & (seat_of < 0)).view(-1), config.batch_size)
            for network, team in zip(networks, teams, strict=True)
        ]
        if config.compile:
            worlds.compile()
            for each in self.learners:
                each.compile()
        self.past_selves = PastSelves(self.learners[0], seat_of, config.self_play)
        self.seats = [Seat.at(each.network, each.owned) for each in self.learners] + self.past_selves.seats

        self.progress, self.world_steps = Progress(), 0
        self.means, self.stopwatch = Means(), Stopwatch()
        self._game_reward = torch.zeros(config.worlds, device=device)
        self._game_agents = torch.zeros(config.worlds, dtype=torch.int64, device=device)

    @property
    def spent(self) -> float:
        progress = self.progress
        return self.config.budget.spent(progress.agent_steps, progress.seconds, progress.games, progress.cycles)

    def warm_up(self) -> None:
        """Compile the kernels and capture the graphs before the clock starts, and leave no trace of it."""
        before = {name: tensor.clone() for name, tensor in self.state().items()}
        self._step()
        for learner in self.learners:
            learner.find_gradient()
        self.restore(before, asdict(self.progress))
        self.means, self.stopwatch = Means(), Stopwatch()

    def iterate(self, started: float, requests: list[bool]) -> list[bool]:
        """One rollout and the learning from it. `started` is when the clock read zero.

        Returns which of `requests` any rank made, so that all can act on them together.
        """
        progress, steps_before = self.progress, self.world_steps
        for learner in self.learners:
            learner.anneal(self.spent)
        counts = self._roll_out(started)
        with self.stopwatch("wait"):
            seconds = (time.perf_counter() - started) * self.ranks.leads
            cycles = self.world_steps * self.ranks.leads
            progress.seconds, all_cycles, *totals = self.ranks.total([seconds, cycles, *counts, *requests])
        progress.cycles = int(all_cycles)
        agent_steps, games, *fresh = totals[: len(counts)]
        progress.agent_steps += int(agent_steps)
        progress.games += int(games)
        with self.stopwatch("learn"):
            for learner, samples in zip(self.learners, fresh, strict=True):
                self._learn(learner, samples / self.ranks.count)
            if self.experience.on_policy:
                self.experience.keep_newest()
            self.past_selves.renew(steps_before, self.world_steps, self.random)
        return [bool(total) for total in totals[len(counts) :]]

    def _roll_out(self, started: float) -> list[int]:
        """Returns the agent-steps, the games finished, and each learner's fresh samples."""
        experience, progress = self.experience, self.progress
        length = min(self.config.algo.rollout, experience.capacity - 1)
        acted = torch.zeros_like(self.worlds.alive, dtype=torch.int32)
        games = torch.zeros((), dtype=torch.int64, device=acted.device)
        for _ in range(length):
            acted += self._step()
            games += self.worlds.finished.sum()
            if not acted.is_cuda:  # end on budget, where asking costs nothing
                so_far = progress.agent_steps + int(acted.sum()) * self.ranks.count
                seconds = time.perf_counter() - started
                if self.config.budget.spent(so_far, seconds, progress.games, self.world_steps) >= 1:
                    break
        fresh = [(acted.view(-1) * learner.owned).sum() for learner in self.learners]
        return torch.stack([acted.sum(), games, *fresh]).tolist()

    def _step(self) -> Tensor:
        """Play one step, and return who acted.

        A finished world sits out one step before it restarts, so that its last state is stored and valued.
        """
        worlds = self.worlds
        acting, finished = worlds.acting, worlds.finished.clone()
        with self.stopwatch("act"):
            inputs, choices = decide(self.sensor, self.seats, worlds.alive, self.random, self.experience.record)
        with self.stopwatch("worlds"):
            outcome = worlds.play(self.sensor.actions(choices))
            self._count(acting, outcome.reward)
            worlds.restart(finished)
        with self.stopwatch("store"):
            self.experience.add(inputs, choices, acting, outcome)
        self.world_steps += 1
        return acting

    def _count(self, acting: Tensor, reward: Tensor) -> None:
        agents, rewards = acting.sum(1), reward.sum(1)
        ended = self.worlds.finished & (agents > 0)
        self._game_reward += rewards
        torch.maximum(self._game_agents, agents, out=self._game_agents)
        self.means.add(self.worlds.figures())
        self.means.add(
            {
                "play/reward_per_step": (rewards.sum(), agents.sum()),
                "play/return": ((self._game_reward * ended).sum(), (self._game_agents * ended).sum()),
                "play/game_length": (agents.count_nonzero(), ended.sum()),
            }
        )
        self._game_reward *= ~ended
        self._game_agents *= ~ended

    def _learn(self, learner: Learner, fresh: float) -> None:
        figures = learner.learn(fresh, self.random, self.ranks.average)
        if not all(map(math.isfinite, figures.values())) or not learner.optimiser.weights.isfinite().all():
            raise FloatingPointError(
                f"the loss is not finite after {self.progress.agent_steps:,} agent-steps. The last checkpoint is "
                "intact; look for huge rewards, or try a lower algo.learning_rate"
            )
        self.progress.updates = int(learner.optimiser.steps)
        prefix = (
            "learner" if len(self.learners) == 1 else f"learner_{self.worlds.team_names[self.learners.index(learner)]}"
        )
        self.means.add({f"{prefix}/{name}": (value, 1) for name, value in figures.items()})

    def schedules(self) -> dict[str, float]:
        learner = self.learners[0]
        figures = {"schedule/learning_rate": learner.optimiser.learning_rate}
        return figures | (
            {} if self.experience.on_policy else {"schedule/temperature": float(learner.network.temperature)}
        )

    def policy(self) -> Policy:
        return Policy.of(self.config, self.worlds, [learner.network for learner in self.learners])

    def _live_state(self) -> dict[str, Tensor]:
        parts = {
            "worlds": self.worlds.state_dict(),
            "experience": self.experience.state(),
            "past": self.past_selves.state(),
        }
        parts |= {f"learner{index}": learner.state() for index, learner in enumerate(self.learners)}
        parts["game"] = {"reward": self._game_reward, "agents": self._game_agents}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def state(self) -> dict[str, Tensor]:
        """All that this rank needs to go on exactly, but for `progress`."""
        counters = torch.tensor([self.world_steps, self.experience.added])
        return self._live_state() | {"counters": counters, "random": self.random.get_state()}

    def restore(self, saved: dict[str, Tensor], progress: dict[str, Any]) -> None:
        self.progress = Progress(**progress)
        self.world_steps, self.experience.added = saved["counters"].tolist()
        self.random.set_state(saved["random"].clone())
        for name, tensor in self._live_state().items():
            tensor.copy_(saved[name])
        if not self.worlds.restorable:
            self.worlds.reset()
            self.experience.drop_newest()
            self._game_reward.zero_()
            self._game_agents.zero_()
