"""One rank's worlds and learners: play a few steps, then learn from them."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import flatten
from mfrl.envs.observers import Observer
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import Learner
from mfrl.models.acting import Assignment, decide
from mfrl.players.base import Contestant
from mfrl.players.policy import Description, Policy
from mfrl.training.communicator import Communicator
from mfrl.training.config import TrainConfig
from mfrl.training.metrics import GamesInPlay, Means, Stopwatch
from mfrl.training.opponents import OpponentPool


@dataclass
class Progress:
    """Totals over all ranks."""

    agent_steps: int = 0
    games: int = 0
    cycles: int = 0  # steps of each world
    updates: int = 0  # of all the learners
    seconds: float = 0.0


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        worlds: Worlds,
        observer: Observer,
        learners: Sequence[Learner],
        opponents: OpponentPool,
        communicator: Communicator,
        random: torch.Generator,
    ) -> None:
        self.config, self.worlds, self.observer, self.learners = config, worlds, observer, learners
        self.opponents, self.communicator, self.random = opponents, communicator, random
        self.assignments = [Assignment(learner.model, learner.buffer.slots) for learner in learners]
        self.progress, self.cycles = Progress(), 0  # this rank's cycles may differ at the end of a budget
        self.means, self.stopwatch, self.games = Means(), Stopwatch(), GamesInPlay(worlds)
        self.schedules: dict[str, float] = {}
        self._acted = 0  # agent-steps since this process began

    @property
    def spent(self) -> float:
        progress = self.progress
        return self.config.budget.spent(progress.agent_steps, progress.seconds, progress.games, progress.cycles)

    @property
    def seconds_to_act(self) -> float:
        """For one agent-step of this rank."""
        return self.stopwatch.totals["act"] * self.communicator.count / max(self._acted, 1)

    def warm_up(self, rivals: Sequence[Contestant] = ()) -> None:
        """Try every part, compile the kernels and capture the graphs before the clock starts, and leave no trace."""
        self.opponents.rivals = [rival(self.worlds, self.random) for rival in rivals]
        before = {name: tensor.clone() for name, tensor in self.state().items()}
        for rival in self.opponents.rivals:
            rival(self.opponents.seats[0] & self.worlds.acting)
        self._step()
        for learner in self.learners:
            learner.try_out()
            if "learning_rate" not in (learner.anneal(0) or {}):
                raise InputError(f"the anneal of {learner.label()} should return super().anneal(progress) with its own")
        self.restore(before, asdict(self.progress))
        self.stopwatch = Stopwatch()

    def iterate(self, started: float, requests: Sequence[bool] = ()) -> list[bool]:
        """One rollout and the learning from it. `started` is when the clock read zero.

        Returns which of `requests` any rank made, so that all can act on them together.
        """
        progress, communicator, cycles_before = self.progress, self.communicator, self.cycles
        for learner in self.learners:
            self.schedules = learner.anneal(self.spent)
        counts = self._roll_out(started)
        with self.stopwatch("wait"):
            cycles, agent_steps, games, *fresh = communicator.total([self.cycles * communicator.leads, *counts])
        progress.cycles = int(cycles)
        progress.agent_steps += int(agent_steps)
        self._acted += int(agent_steps)
        progress.games += int(games)
        with self.stopwatch("learn"):
            for learner, samples, team in zip(self.learners, fresh, self.worlds.team_names, strict=False):
                learner.take_statistics(self.cycles - cycles_before, communicator.average)
                metrics = self._learn(learner, samples / communicator.count)
                prefix = "learner" if len(self.learners) == 1 else f"learner_{team}"
                self.means.add({f"{prefix}/{name}": total for name, total in metrics.items()})
            progress.updates = sum(int(learner.optimiser.steps) for learner in self.learners)
            self.opponents.renew(cycles_before, self.cycles, self.random)
            seconds = (time.perf_counter() - started) * communicator.leads
            progress.seconds, *requested = communicator.total([seconds, *requests])
        return [bool(total) for total in requested]

    def _roll_out(self, started: float) -> list[int]:
        """Returns the agent-steps, the games finished, and each learner's fresh samples."""
        progress, ranks = self.progress, self.communicator.count
        acted = torch.zeros_like(self.worlds.alive, dtype=torch.int32)
        games = torch.zeros((), dtype=torch.int64, device=acted.device)
        for _ in range(min(self.config.algo.rollout, self.learners[0].buffer.capacity - 1)):
            acted += self._step()
            games += self.worlds.finished.sum()
            if not acted.is_cuda:  # end on budget, where asking costs nothing
                so_far = progress.agent_steps + int(acted.sum()) * ranks, time.perf_counter() - started
                if self.config.budget.spent(*so_far, progress.games + int(games) * ranks, self.cycles) >= 1:
                    break
        fresh = [acted.view(-1).index_select(0, learner.buffer.slots).sum() for learner in self.learners]
        return torch.stack([acted.sum(), games, *fresh]).tolist()

    def _step(self) -> Tensor:
        """Play one step, and return who acted.

        A finished world sits out one step before it restarts, so that its last state is stored and valued.
        """
        worlds = self.worlds
        acting, finished, age = worlds.acting, worlds.finished.clone(), self.games.length[:, None].clone()
        with self.stopwatch("act"):
            assignments = self.assignments + self.opponents.assignments()
            observation = self.observer.observe(worlds)
            decision = decide(observation, assignments, worlds.alive, self.random)
            actions = self.opponents.with_rivals(decision.actions, acting)
        with self.stopwatch("worlds"):
            reward, terminated = worlds.play(actions, decision.order)
            worlds.check_shape(reward, *acting.shape, what="a reward")
            worlds.check_shape(terminated, *acting.shape, what="`terminated`")
            self.means.add(worlds.metrics() | self.games.count(acting, reward, worlds.finished))
            worlds.restart(finished)
        with self.stopwatch("store"):
            by_slot = {"acted": acting, "reward": reward, "terminated": terminated, "place": observation.places}
            by_slot["age"] = age.expand_as(acting)
            for learner, passes in zip(self.learners, decision.passes, strict=False):
                learner.store(passes, by_slot)
        self.cycles += 1
        return acting

    def _learn(self, learner: Learner, fresh: float) -> dict[str, tuple[float, int]]:
        weights_before = learner.weights.vector.clone()
        metrics = learner.learn(fresh, self.random, self.communicator.average)
        if all(math.isfinite(total) for total, _ in metrics.values()) and learner.weights.vector.isfinite().all():
            return metrics
        learner.weights.vector.copy_(weights_before)
        learner.blame()
        raise FloatingPointError(
            f"the loss of {learner.label()} is not finite after {self.progress.agent_steps:,} agent-steps. The last "
            "checkpoint is intact; look for huge rewards, or try a lower algo.learning_rate"
        )

    def policy(self) -> Policy:
        config, models = self.config, torch.nn.ModuleList(learner.model for learner in self.learners)
        description = Description.model_construct(
            env=config.env,
            family=self.worlds.family,
            trained_in=self.worlds.describe(),
            algo=config.algo,
            network=config.network,
            models=len(models),
            parts=config.parts,
            agent_steps=self.progress.agent_steps,
        )
        return Policy(description, {name: each.to("cpu", copy=True) for name, each in models.state_dict().items()})

    def _live_state(self) -> dict[str, Tensor]:
        parts = {"worlds": self.worlds.state_dict(), "opponents": self.opponents.state(), "games": self.games.state()}
        for index, learner in enumerate(self.learners):
            parts |= {f"learner{index}": learner.state(), f"buffer{index}": learner.buffer.state()}
        return flatten(parts)

    def state(self) -> dict[str, Tensor]:
        """All that this rank needs to go on exactly, but for `progress`."""
        random = {"random": self.random.get_state(), "global_random": torch.get_rng_state()}
        return self._live_state() | random | {"cycles": torch.tensor(self.cycles)}

    def restore(self, saved: Mapping[str, Tensor], progress: Mapping[str, Any]) -> None:
        self.progress, self.cycles = Progress(**progress), int(saved["cycles"])
        self.random.set_state(saved["random"].clone())
        torch.set_rng_state(saved["global_random"].clone())
        for index, learner in enumerate(self.learners):  # first, since a buffer's shapes follow from it
            learner.buffer.added.copy_(saved[f"buffer{index}.added"])
        for name, tensor in self._live_state().items():
            tensor.copy_(saved[name].view(tensor.shape))
        if not self.worlds.restorable:
            self.worlds.reset()
            self.games = GamesInPlay(self.worlds)
            for learner in self.learners:
                learner.buffer.drop_newest()
