"""Plays the worlds under the learners' models, and fills their buffers."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from mfrl.core.graphs import Graph
from mfrl.envs.observers import Observer
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import Learner
from mfrl.models.acting import Assignment, decide
from mfrl.models.kept import Kept
from mfrl.models.noise import Predrawn, Random
from mfrl.training.metrics import GamesInPlay, Means, Stopwatch
from mfrl.training.opponents import OpponentPool


class Actor:
    """On a GPU a step is one CUDA graph, unless a rival or the worlds have code that may ask the host."""

    def __init__(
        self,
        worlds: Worlds,
        observer: Observer,
        learners: Sequence[Learner],
        opponents: OpponentPool,
        random: torch.Generator,
    ) -> None:
        self.worlds, self.observer, self.learners, self.opponents = worlds, observer, learners, opponents
        self.assignments = [Assignment(learner.model, learner.buffer.slots) for learner in learners]
        self.means, self.stopwatch, self.games = Means(), Stopwatch(), GamesInPlay(worlds)
        self.random, self.cycles, device = random, 0, worlds.device
        self._on_gpu = device.type == "cuda"
        self._graph = Graph(device) if self._on_gpu and worlds.fits_a_graph and not opponents.config.rivals else None
        self._predrawn, self._doubt = Predrawn(random, device), worlds.finished.new_zeros(())
        # Of this rollout: each slot's agent-steps, and the games that ended.
        self._acted = torch.zeros_like(worlds.alive, dtype=torch.int32)
        self._ended = torch.zeros((), dtype=torch.int64, device=device)

    def roll_out(self, steps: int, is_enough: Callable[[int, int], bool]) -> list[int]:
        """Returns the agent-steps, the games finished, and each learner's fresh samples.

        On the CPU, where asking costs nothing, it stops once the first two are enough.
        """
        if not self._graph:
            return self._play(steps, partial(self.step, kept=Kept()), is_enough)[:-1]
        live = [*self.worlds.state_dict().values(), *self.games.state().values(), *self.means.tensors()]
        live += [learner.buffer.added for learner in self.learners]
        before, cycles, random = [tensor.clone() for tensor in live], self.cycles, self.random.get_state()
        *counts, in_doubt = self._play(steps, self.step, is_enough)
        if in_doubt:  # so rare that playing it all again is cheaper than ever waiting to know
            for tensor, saved in zip(live, before, strict=True):
                tensor.copy_(saved)
            self.cycles = cycles
            self.random.set_state(random)
            *counts, _ = self._play(steps, partial(self.step, hurried=False), is_enough)
        return counts

    def _play(self, steps: int, step: Callable[[], None], is_enough: Callable[[int, int], bool]) -> list[int]:
        for total in (self._acted, self._ended, self._doubt):
            total.zero_()
        for _ in range(steps):
            step()
            if not self._on_gpu and is_enough(int(self._acted.sum()), int(self._ended)):
                break
        fresh = [self._acted.view(-1).index_select(0, learner.buffer.slots).sum() for learner in self.learners]
        with self.stopwatch("act"):
            return torch.stack([self._acted.sum(), self._ended, *fresh, self._doubt.long()]).tolist()

    def step(self, hurried: bool = True, kept: Kept | None = None) -> None:
        self.cycles += 1
        for learner in self.learners:
            learner.buffer.advance()
        if not self._graph:
            self._step(self.random, kept)
            return
        self._predrawn.draw()
        if not hurried:
            self._step(self._predrawn)
            return
        with self.worlds.hurried(self._doubt):
            self._graph.run(lambda: self._step(self._predrawn))

    def _step(self, random: Random, kept: Kept | None = None) -> None:
        """A finished world sits out one step before it restarts, so that its last state is stored and valued."""
        worlds = self.worlds
        acting, finished, age = worlds.acting, worlds.finished.clone(), self.games.length[:, None].clone()
        with self.stopwatch("act"):
            observation = self.observer.observe(worlds)
            decision = decide(observation, self.assignments + self.opponents.assignments(), worlds.alive, random, kept)
            actions = self.opponents.with_rivals(decision.actions, acting)
        with self.stopwatch("worlds"):
            reward, terminated = worlds.play(actions, decision.order)
            worlds.check_shape(reward, *acting.shape, what="a reward")
            worlds.check_shape(terminated, *acting.shape, what="`terminated`")
            self.means.add(worlds.metrics() | self.games.count(acting, reward, worlds.finished))
            worlds.restart(finished)
            self._acted += acting
            self._ended += worlds.finished.sum()
        with self.stopwatch("store"):
            by_slot: dict[str, Tensor] = {"acted": acting, "reward": reward, "terminated": terminated}
            by_slot |= {"place": observation.places, "age": age.expand_as(acting)}
            for learner, passes in zip(self.learners, decision.passes, strict=False):
                learner.buffer.write(passes, by_slot)
