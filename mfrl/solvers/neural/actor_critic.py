"""Policy evaluation and improvement with networks, on continuous states and with no grid."""

from collections.abc import Callable

import torch
from torch import Tensor

from mfrl.games import ContinuousGame
from mfrl.games.sampling import choose_players
from mfrl.models.mirror import mirror_step
from mfrl.models.optimiser import Optimiser
from mfrl.solvers.config import NeuralSettings
from mfrl.solvers.mdp import soft_value
from mfrl.solvers.neural.networks import StateNetwork
from mfrl.solvers.neural.reward_model import RewardModel
from mfrl.solvers.neural.rollouts import sample_of
from mfrl.solvers.problem import Profile

SAMPLE = 512  # the sample of agents that stands for the population when the game itself is asked


class NeuralEvaluation:
    """The population is a set of agents. With a `reward_model`, rewards depend on it only through its embedding.

    In each network Adam trains the hidden layers, and least squares the linear head. By Adam alone the critic lags
    behind the population, which then swings, and the actor's step has Adam's length whatever alpha is.
    """

    def __init__(
        self,
        game: ContinuousGame,
        settings: NeuralSettings,
        reward_model: RewardModel | None,
        tabulates: Callable[[int], bool],
    ) -> None:
        """`tabulates` says in which iterations the reported policy is read from the actor again."""
        self.game, self.ridge, self.reward_model = game, settings.ridge, reward_model
        self.states = torch.rand(settings.agents, game.dimensions)
        self.agent_steps, self._iteration, self._tabulates = 0, 0, tabulates
        if reward_model is not None:
            self._features = reward_model.features(self.states)  # the encoder is frozen, so these stay fresh
        self.actor = StateNetwork(game, settings.hidden, game.actions)
        # A duelling critic: the large part of Q that the actions share is learned from all of them.
        self.critic = StateNetwork(game, settings.hidden, 1 + game.actions)
        self._to_q = torch.cat([torch.ones(1, game.actions), torch.eye(game.actions)])  # (outputs, actions)
        self._actor_optimiser = Optimiser(self.actor.body, settings.learning_rate, max_grad_norm=1.0)
        self._critic_optimiser = Optimiser(self.critic.body, settings.learning_rate, max_grad_norm=1.0)

    def play(self, beta: float) -> None:
        players = choose_players(len(self.states), beta)
        self.agent_steps += len(players)
        self._origins = self.states[players]
        if len(players) == 0:
            return
        self._log_policy = self.actor(self._origins).log_softmax(-1)
        if self._log_policy.isnan().any():
            raise FloatingPointError("the networks diverged: lower evaluation.learning_rate or raise evaluation.ridge")
        self._actions = self._log_policy.detach().exp().multinomial(1)[:, 0]
        others = sample_of(self.states, SAMPLE)
        self._arrivals = self.game.move(self._origins, self._actions, torch.randn_like(self._origins), others)
        if self.reward_model is None:
            rewards = self.game.reward(self._origins, others)
        else:
            rewards = self.reward_model(self._origins, self._features.mean(0))
            self._features[players] = self.reward_model.features(self._arrivals)
        self._rewards = rewards.gather(1, self._actions[:, None])[:, 0]
        self.states[players] = self._arrivals

    def evaluate(self) -> None:
        """One step of LSTD for the critic's head, then one of TD(0) for its hidden layers."""
        if len(self._origins) == 0:
            return
        critic, gamma = self.critic, self.game.gamma
        here, taken = critic.features(self._origins), self._to_q.T[self._actions]
        with torch.no_grad():
            there, next_log_policy = critic.features(self._arrivals), self.actor(self._arrivals).log_softmax(-1)

        def errors() -> Tensor:
            future = soft_value(next_log_policy, there @ critic.head @ self._to_q, self.game.lam).detach()
            return self._rewards + gamma * future - (here @ critic.head * taken).sum(-1)

        with torch.no_grad():
            gradients, next_gradients = _outer(here, taken), _outer(there, next_log_policy.exp() @ self._to_q.T)
            change = self._regress(gradients, gradients - gamma * next_gradients, errors())
            critic.head.add_(change.view_as(critic.head))
            self._q = here @ critic.head @ self._to_q
        self._critic_optimiser.backward(errors().square().mean())
        self._critic_optimiser.step()

    def improve(self, alpha: float, eta: float) -> None:
        """Fit the actor to the mirror step's result, at the states of those who played."""
        if len(self._origins) == 0:
            return
        target = mirror_step(self._log_policy.detach(), self._q, alpha, self.game.lam, eta)
        self._actor_optimiser.backward(-(target.exp() * self._log_policy).sum(-1).mean())
        self._actor_optimiser.step()
        with torch.no_grad():
            features = self.actor.features(self._origins)
            errors = target - features @ self.actor.head
            self.actor.head.add_(self._regress(features, features, errors - errors.mean(-1, keepdim=True)))

    @torch.no_grad()
    def profile(self) -> Profile:
        """For reporting only: nothing that is learned depends on the grid."""
        self._iteration += 1
        if self._tabulates(self._iteration):
            self._table = self.actor(self.game.points.float()).double().softmax(-1)
        return Profile(self.game.histogram(self.states), self._table, self.agent_steps)

    def _regress(self, features: Tensor, slopes: Tensor, errors: Tensor) -> Tensor:
        """The change of weights that leaves `errors - slopes @ change` uncorrelated with `features` (n, weights).

        The ridge shrinks the change, not the weights, so it damps noise and adds no bias to the fixed point.
        """
        system = features.T @ slopes
        system.diagonal().add_(self.ridge)
        return torch.linalg.solve_ex(system, features.T @ errors)[0]


def _outer(left: Tensor, right: Tensor) -> Tensor:
    """(n, a) and (n, b) -> (n, a * b)."""
    return (left[:, :, None] * right[:, None]).flatten(1)
