"""Policy evaluation from the game's model, with an infinite population."""

from mfrl.solvers.mdp import Chain
from mfrl.solvers.single_loop import Tabular


class Exact(Tabular):
    def play(self, beta: float) -> None:
        self._reward = self.game.reward(self.population)
        self._chain = Chain(self.game, self.game.transitions(self.population), self.log_policy)
        self.population = self.population.lerp(self._chain.step(self.population), beta)

    def evaluate(self) -> None:
        self.q = self._chain.q(self._reward, self._chain.values(self._reward))
