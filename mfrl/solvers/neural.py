"""Policy evaluation and improvement with networks, on continuous states and with no grid."""

import torch
from torch import Tensor, nn

from mfrl.games import ContinuousGame, Population
from mfrl.mirror import mirror_step
from mfrl.optimiser import Optimiser
from mfrl.solvers.config import NeuralSettings
from mfrl.solvers.mdp import soft_value
from mfrl.solvers.metrics import Profile
from mfrl.solvers.networks import StateNetwork
from mfrl.solvers.reward_model import RewardModel
from mfrl.solvers.single_loop import choose_players

WITNESSES = 512  # the sample of agents that stands for the population when the game itself is asked


class ActorCritic:
    """The population is a set of agents. With a `reward_model`, rewards depend on it only through its embedding."""

    def __init__(
        self, game: ContinuousGame, settings: NeuralSettings, reward_model: RewardModel | None, iterations: int
    ) -> None:
        self.game, self.settings, self.reward_model = game, settings, reward_model
        self.states = torch.rand(settings.agents, game.dimensions)
        if reward_model is not None:
            self._features = reward_model.features(self.states)  # the encoder is frozen, so these stay fresh
        self.actor = StateNetwork(game, settings.hidden, game.actions)
        self.critic = StateNetwork(game, settings.hidden, 1 + game.actions)
        self._actor_optimiser = Optimiser(self.actor, settings.learning_rate, max_grad_norm=1.0)
        self._critic_optimiser = Optimiser(self.critic, settings.learning_rate, max_grad_norm=1.0)
        self._iterations, self._left = iterations, iterations

    def log_policy(self, states: Tensor) -> Tensor:
        return self.actor(states).log_softmax(-1)

    def q(self, states: Tensor) -> Tensor:
        """A duelling head: the large part that the actions share is learned from all of them."""
        outputs = self.critic(states)
        return outputs[:, :1] + outputs[:, 1:]

    @torch.no_grad()
    def play(self, beta: float) -> None:
        players = choose_players(len(self.states), beta)
        self._origins = self.states[players]
        if len(players) == 0:
            return
        self._log_policy = self.log_policy(self._origins)
        self._actions = (self._log_policy - torch.empty_like(self._log_policy).exponential_().log()).argmax(-1)
        witnesses = self._witnesses() if self.reward_model is None or self.game.coupled_moves else None
        self._arrivals = self.game.move(self._origins, self._actions, torch.randn_like(self._origins), witnesses)
        if self.reward_model is None:
            rewards = self.game.reward(self._origins, witnesses)
        else:
            rewards = self.reward_model(self._origins, self._features.mean(0))
            self._features[players] = self.reward_model.features(self._arrivals)
        self._rewards = rewards.gather(1, self._actions[:, None])[:, 0]
        self.states[players] = self._arrivals

    def evaluate(self) -> None:
        self._left -= 1
        if len(self._origins) == 0:
            return
        with torch.no_grad():
            future = soft_value(self.log_policy(self._arrivals), self.q(self._arrivals), self.game.lam)
        targets = self._rewards + self.game.gamma * future
        for _ in range(self.settings.gradient_steps):
            q = self.q(self._origins)
            self._descend(
                self._critic_optimiser, nn.functional.mse_loss(q.gather(1, self._actions[:, None])[:, 0], targets)
            )
        self._q = q.detach()

    def improve(self, alpha: float, eta: float) -> None:
        """Fit the actor to the mirror step's result, at the states of those who played."""
        if len(self._origins) == 0:
            return
        target = mirror_step(self._log_policy, self._q, alpha, self.game.lam, eta).exp()
        for _ in range(self.settings.gradient_steps):
            self._descend(self._actor_optimiser, nn.functional.cross_entropy(self.actor(self._origins), target))

    @torch.no_grad()
    def profile(self) -> Profile:
        """For reporting only: nothing that is learned depends on the grid."""
        counts = torch.bincount(self.game.cells(self.states), minlength=len(self.game.points))
        return Profile(counts.double() / len(self.states), self.actor(self.game.points.float()).double().softmax(-1))

    def _witnesses(self) -> Population:
        chosen = torch.randint(len(self.states), (WITNESSES,))
        return Population(self.states[chosen], torch.full((WITNESSES,), 1 / WITNESSES))

    def _descend(self, optimiser: Optimiser, loss: Tensor) -> None:
        optimiser.learning_rate = self.settings.learning_rate * (0.05 + 0.95 * self._left / self._iterations)
        optimiser.backward(loss)
        optimiser.step()
