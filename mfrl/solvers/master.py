"""Trains a master policy: play from fresh initial populations, evaluate Q, and fit the network to the mirror step."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from mfrl.core.machine import choose_device, require_memory
from mfrl.games import HorizonGame
from mfrl.games.horizon import TABLES_HELD
from mfrl.models.mirror import mirror_step
from mfrl.models.optimiser import Optimiser
from mfrl.solvers.config import SampledSettings, SolveSettings
from mfrl.solvers.flow import Flow, exploitability, optimal_q, policy_q, roll_out
from mfrl.solvers.master_policy import Architecture, MasterPolicy
from mfrl.solvers.metrics import Gaps, Profile
from mfrl.solvers.problem import Log, Solution
from mfrl.solvers.simulation import Simulator, estimate_q

EVERYWHERE = 0.1  # the loss's weight that is spread evenly over the states, since a best response may go anywhere
HELD_OUT_SEED = 20210718  # every run of a game is judged on the same populations
STEP = 0.3


class MasterProblem:
    stop_share, keep_best = -1.0, False  # the learning rate falls to zero over the whole budget

    def __init__(self, game: HorizonGame, settings: SolveSettings) -> None:
        assert settings.master is not None
        device = choose_device(settings.device)
        _require_memory(game, settings, device)
        self.steps = None if settings.chosen_schedule == "adaptive" else settings.step_sizes(game.lam)
        self.game, self.settings, self.sizes = game.to(device), settings, settings.master
        self.check_every = settings.check_every or settings.iterations
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(HELD_OUT_SEED)
            self.held_out = self.game.draw_starts(self.sizes.held_out)
        architecture = Architecture(
            shape=game.grid.shape, periodic=game.grid.periodic, actions=game.actions, horizon=game.horizon,
            hidden=self.sizes.hidden, embedding=settings.embedding,
        )  # fmt: skip
        self.master = MasterPolicy(architecture).to(device)
        sampled = settings.evaluation
        self.simulator = Simulator(self.game, sampled.agents) if isinstance(sampled, SampledSettings) else None
        flow, policy = self._roll_out(self.game.initial)  # this calls, and so checks, the game's functions
        self.start = Profile(flow.population, policy)

    def iterates(self, log: Log) -> Iterator[Profile]:
        game, master, agent_steps = self.game, self.master, 0
        optimiser = Optimiser(master, self.sizes.learning_rate, max_grad_norm=1.0)
        times = torch.arange(game.horizon + 1, device=game.device)[:, None]
        for done in range(self.settings.iterations):
            initial = game.draw_starts(self.sizes.populations)
            if self.simulator is None:
                flow, policy = self._roll_out(initial)
                population = flow.population
            else:
                episodes = self.simulator.play(_Decisions(master), initial)
                population, policy = episodes.population, episodes.policy
                agent_steps += episodes.pairs.numel()
            log_policy = master.log_policy(population.float() @ master.features(), times)
            old, weights = log_policy.detach().double(), population + EVERYWHERE / game.states
            if self.simulator is None:
                q = policy_q(game, flow, policy)
            else:
                q, tried = estimate_q(episodes, old, game.gamma, game.lam)
            target = self._mirror_step(old, policy, q, weights).exp()
            loss = -((weights[..., None] * target).float() * log_policy).sum((-2, -1)).mean()
            optimiser.learning_rate = self.sizes.learning_rate * (1 - done / self.settings.iterations)
            optimiser.backward(loss)
            optimiser.step()
            yield Profile(population[:, 0], policy[:, 0], agent_steps)

    def judge(self, profile: Profile) -> Solution:
        """The mean exploitability over the held-out populations, and the tables from the game's own."""
        gains = []
        for initial in self.held_out.split(4 * self.sizes.populations):
            flow, policy = self._roll_out(initial)
            gains.append(exploitability(self.game, flow.population, policy, optimal_q(self.game, flow)))
        flow, policy = self._roll_out(self.game.initial)
        gaps = Gaps(max(float(torch.cat(gains).mean()), 0.0))
        tolerance = self.settings.tolerance or 0.0
        return Solution(flow.population, policy, profile.agent_steps, gaps, tolerance, master=self.master)

    def _mirror_step(self, log_policy: Tensor, policy: Tensor, q: Tensor, weights: Tensor) -> Tensor:
        lam = self.game.lam
        if self.steps:
            return mirror_step(log_policy, q, self.steps.alpha, lam, self.steps.eta)
        # The step shrinks with the typical advantage, so the reward's units do not matter.
        advantage = q - lam * log_policy
        advantage -= (policy * advantage).sum(-1, keepdim=True)
        typical = (weights * (policy * advantage.abs()).sum(-1)).sum(-1).mean()
        alpha = 1 / (typical / STEP + lam + 1e-30)
        return mirror_step(log_policy, alpha * q, 1.0, alpha * lam, 0.0)

    def _roll_out(self, initial: Tensor) -> tuple[Flow, Tensor]:
        decide = _Decisions(self.master)
        return roll_out(self.game, decide, initial), torch.stack(decide.made)


class _Decisions:
    """The master policy as it is now, which keeps the decisions that it has made."""

    def __init__(self, master: MasterPolicy) -> None:
        self.master, self.made = master, list[Tensor]()
        with torch.no_grad():
            self.features = master.features()
        if not math.isfinite(self.features.sum() + master.head.detach().sum()):
            raise FloatingPointError("the master policy diverged: lower master.learning_rate")

    @torch.no_grad()
    def __call__(self, t: int, population: Tensor) -> Tensor:
        self.made.append(self.master.log_policy(population.float() @ self.features, t).double().softmax(-1))
        return self.made[-1]


def _require_memory(game: HorizonGame, settings: SolveSettings, device: torch.device) -> None:
    assert settings.master is not None
    sizes, agents = settings.master, getattr(settings.evaluation, "agents", 0)
    per_state = 8 * TABLES_HELD * game.actions + 4 * 8 * sizes.hidden  # tables, and activations with their gradients
    episodes = sizes.populations * (game.horizon + 1) * (game.states * per_state + 64 * agents)
    one_hot = 4 * game.states**2 if settings.embedding.name == "identity" else 0
    purpose = f"master.populations={sizes.populations} and master.held_out={sizes.held_out} of {game.states:,} states"
    purpose += f", with evaluation.agents={agents}" if agents else ""
    require_memory(episodes + one_hot + 128 * sizes.held_out * game.states, device, purpose)
