"""An epidemic. States: susceptible, infected. Actions: go out, keep distance."""

from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.games.finite import FiniteGame


class Sis(Settings):
    contagion: float = Field(ge=0)
    outside: float = Field(ge=0, le=1)
    shield: float = Field(ge=0, le=1)
    recovery: float = Field(ge=0, le=1)
    distancing_cost: float
    gamma: float
    lam: float

    def build(self) -> FiniteGame:
        return FiniteGame(
            states=2,
            actions=2,
            reward=[[0, -self.distancing_cost], [-1, -1 - self.distancing_cost]],
            transitions=self._transitions,
            gamma=self.gamma,
            lam=self.lam,
        )

    def _transitions(self, population: Tensor) -> list[list[list[float]]]:
        infected = float(population[1])
        chances = [self.outside + self.contagion * infected * exposure for exposure in (1, self.shield)]
        if chances[0] > 1:
            raise InputError(
                f"game.contagion={self.contagion} and game.outside={self.outside} make the chance of infection "
                f"{chances[0]:.3g} when {infected:.0%} are infected; it cannot exceed 1"
            )
        return [[[1 - chance, chance] for chance in chances], [[self.recovery, 1 - self.recovery]] * 2]
