"""Trains a master policy: play from fresh initial populations, evaluate Q, and fit the network to the mirror step."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from mfrl.core.machine import choose_device, require_memory
from mfrl.games import HorizonGame
from mfrl.games.horizon import TABLES_HELD
from mfrl.models.mirror import mirror_step
from mfrl.models.optimiser import Optimiser
from mfrl.solvers.config import SampledSettings, SolveSettings
from mfrl.solvers.horizon.flow import Flow, as_reported, policy_q, roll_out
from mfrl.solvers.horizon.paths import Path, Tree
from mfrl.solvers.master.drawn_paths import DrawnPaths
from mfrl.solvers.master.held_out import HELD_OUT, HeldOut
from mfrl.solvers.master.policy import Architecture, MasterPolicy
from mfrl.solvers.master.simulation import Simulator, estimate_q
from mfrl.solvers.problem import Gaps, Log, Problem, Profile, Solution

EVERYWHERE = 0.1  # the loss's weight that is spread evenly over the states, since a best response may go anywhere
TOLERANCE_SHARE = 0.02  # of the uniform policy's exploitability
STEP = 0.2  # the typical change of a log probability that a mirror step asks for


class MasterProblem(Problem):
    margin = math.inf  # the learning rate falls to zero over the whole budget

    def __init__(self, game: HorizonGame, settings: SolveSettings) -> None:
        device = choose_device(settings.device)
        _require_memory(game, settings, device)
        super().__init__(settings, game.lam, check_every=settings.iterations)
        self.game, self.dtype, self.sizes = game.to(device), game.dtype, settings.master
        architecture = Architecture(
            shape=game.grid.shape, periodic=game.grid.periodic, actions=game.actions, horizon=game.horizon,
            hidden=self.sizes.hidden, embedding=settings.embedding, populations=game.shape[:-2],
            shocks=game.noise.shocks if game.noise else 0, has_barred_actions=game.allowed is not None,
        )  # fmt: skip
        self.master = MasterPolicy(architecture).to(device)
        self.master.allowed = self.game.allowed
        sampled = settings.evaluation
        self.simulator = Simulator(self.game, sampled.agents) if isinstance(sampled, SampledSettings) else None
        self.held_out = HeldOut(self.game, self.sizes.held_out)
        self.start = Profile(self.held_out.uniform.population, self.held_out.uniform.policy)
        given = settings.tolerance
        self.tolerance = TOLERANCE_SHARE * self._held_out_exploitability() if given is None else given

    def iterates(self, log: Log) -> Iterator[Profile]:
        game, master, agent_steps = self.game, self.master, 0
        optimiser = Optimiser(master, self.sizes.learning_rate, max_grad_norm=1.0)
        times = torch.arange(game.horizon + 1, device=game.device)[:, None]
        path = DrawnPaths(game) if game.noise else Path(game)
        play = self.simulator.play if self.simulator else partial(roll_out, game)
        for done in range(self.settings.iterations):
            initial = game.draw_starts(self.sizes.populations)
            shocks = path.draw(len(initial)) if isinstance(path, DrawnPaths) else None
            played = play(master.decisions(), initial, path)
            population, policy = played.population, played.policy
            log_policy = master.log_policy(population.float() @ master.features(), times, shocks)
            old, weights = log_policy.detach().double(), population + EVERYWHERE / game.states
            if isinstance(played, Flow):
                q = policy_q(game, played)
            else:
                q = estimate_q(played, old, game.gamma, game.lam)
                agent_steps += played.pairs.numel()
            stepped = self._mirror_step(old, policy, q, weights)
            target = _first_order(policy, stepped - old) if game.noise else stepped.exp()
            loss = -((weights[..., None] * target).float() * log_policy).sum((-2, -1)).mean()
            optimiser.learning_rate = self.sizes.learning_rate * (1 - done / self.settings.iterations)
            optimiser.backward(loss)
            optimiser.step()
            yield Profile(population[:, 0], policy[:, 0], agent_steps)

    def judge(self, profile: Profile, iteration: int) -> Solution:
        """The mean exploitability over the held-out populations, and the tables from the game's own."""
        flow = self.held_out.roll_out(self.master.decisions(), self.game.initial)
        population, policy = as_reported(self.game, flow.population), as_reported(self.game, flow.policy)
        gaps, tree = Gaps(self._held_out_exploitability()), flow.paths if isinstance(flow.paths, Tree) else None
        return Solution(
            population, policy, profile.agent_steps, gaps, self.tolerance, iteration, master=self.master, tree=tree
        )

    def _held_out_exploitability(self) -> float:
        return self.held_out.exploitability(self.master.decisions())

    def _mirror_step(self, log_policy: Tensor, policy: Tensor, q: Tensor, weights: Tensor) -> Tensor:
        lam, allowed = self.game.lam, self.game.allowed
        if self.steps:
            return mirror_step(log_policy, q, self.steps.alpha, lam, self.steps.eta, allowed)
        # The step shrinks with the typical advantage, so the reward's units do not matter.
        advantage = q - lam * log_policy
        advantage -= (policy * advantage).sum(-1, keepdim=True)
        typical = (weights * (policy * advantage.abs()).sum(-1)).sum(-1).mean()
        alpha = 1 / (typical / STEP + lam + 1e-30)
        return mirror_step(log_policy, alpha * q, 1.0, alpha * lam, 0.0, allowed)


def _first_order(policy: Tensor, change: Tensor) -> Tensor:
    """`policy` after a `change` of its logarithm, to first order, so that noise in Q averages out.

    The exact result is convex in Q, and would favour the actions whose worth depends most on the shocks to come.
    """
    return policy * (1 + change - (policy * change).sum(-1, keepdim=True))


def _require_memory(game: HorizonGame, settings: SolveSettings, device: torch.device) -> None:
    sizes, agents = settings.master, getattr(settings.evaluation, "agents", 0)
    per_state = 8 * TABLES_HELD * game.actions + 4 * 8 * sizes.hidden  # tables, and activations with their gradients
    held_out = sizes.held_out or HELD_OUT
    episodes = sizes.populations * (game.horizon + 1) * (game.states * per_state + 64 * agents)
    one_hot = 4 * game.states**2 if settings.embedding.name == "identity" else 0
    purpose = f"master.populations={sizes.populations} and master.held_out={held_out} of {game.states:,} states"
    purpose += f", with evaluation.agents={agents}" if agents else ""
    require_memory(game.populations * (episodes + 128 * held_out * game.states) + one_hot, device, purpose)
