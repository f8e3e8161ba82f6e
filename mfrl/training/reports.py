"""How the policy fares. Reports have their own worlds and random numbers, so they never touch training."""

import io
from typing import Any, NamedTuple

import torch

from mfrl.envs.battle.bots import STYLES
from mfrl.envs.battle.engine import Battle, winner
from mfrl.evaluation.arena import Arena
from mfrl.models.acting import decide
from mfrl.models.networks import Inputs
from mfrl.runs.film import write_gif
from mfrl.training.figures import Means
from mfrl.training.trainer import Trainer

GAMES, FINAL_GAMES, CYCLES = 4, 20, 300
MOST_AGENTS = 1000  # a larger battle is reported on its scenario's usual map
FILM_PIXELS, FILM_CYCLES, REPORTS_PER_FILM = 405, 120, 4
EXTRA_CYCLES = 1500  # at most, for figures that wait for the end of a game


class Report(NamedTuple):
    figures: dict[str, float]
    note: str = ""  # for the progress display
    lines: tuple[str, ...] = ()  # for the end of the run
    film: bytes | None = None


class AgainstBots:
    def __init__(self, trainer: Trainer, battle: Battle) -> None:
        self.trainer, self.reports = trainer, 0
        settings = battle.settings
        env: dict[str, Any] = {"name": battle.scenario, "rules": settings.rules}
        if len(battle.group) <= MOST_AGENTS and battle.board.size <= 4 * battle.scenario.map_size:
            env |= {"map_size": settings.map_size, "team_sizes": settings.team_sizes}
        self.arena = Arena(env | {"max_cycles": CYCLES}, battle.device)
        self.studio = Arena(env | {"max_cycles": FILM_CYCLES}, battle.device)

    def __call__(self, final: bool) -> Report:
        policy, games = self.trainer.policy(), FINAL_GAMES if final else GAMES
        figures: dict[str, float] = {}
        lines = []
        for bot in STYLES:
            survivors = self.arena.match(policy, bot, games, self.reports)
            wins, (own, other) = int((winner(survivors) > 0).sum()), survivors.float().mean(0).tolist()
            figures |= {f"win_rate/{bot}": wins / games, f"survivors/{bot}": own, f"survivors_of_bot/{bot}": other}
            lines.append(f"against {bot + ':':8}won {wins:2} of {games}, with {own:.1f} survivors to {other:.1f}")
        film = None
        if final or self.reports % REPORTS_PER_FILM == 0:
            gif = io.BytesIO()
            names = (self.trainer.config.algo.name, "rush")
            write_gif(self.studio.film(policy, "rush", names, FILM_PIXELS, self.reports, every=2), gif, fps=6)
            film = gif.getvalue()
        self.reports += 1
        return Report(figures, f"wins {figures['win_rate/rush']:.0%} v rush", tuple(lines), film)


class OwnFigures:
    """Where there are no bots: at the end, the environment's own figures under the final policy."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __call__(self, final: bool) -> Report:
        if not final:
            return Report(self._q_error(), film=self._picture())
        trainer, means = self.trainer, Means()
        worlds = trainer.worlds  # the last checkpoint is written, so they are free to move on
        random = torch.Generator(worlds.device).manual_seed(0)
        for step in range(trainer.config.final_cycles + EXTRA_CYCLES):
            if step >= trainer.config.final_cycles and means.complete:
                break
            _, choices = decide(trainer.sensor, trainer.seats, worlds.alive, random)
            worlds.play(trainer.sensor.actions(choices))
            means.add(worlds.figures())
            worlds.restart(worlds.finished.clone())
        figures = {name.rpartition("/")[2]: value for name, value in means.drain().items()} | self._q_error()
        lines = tuple(f"{name.replace('_', ' ')}: {value:.4g}" for name, value in figures.items())
        return Report(figures, lines=lines, film=self._picture())

    @torch.no_grad()
    def _q_error(self) -> dict[str, float]:
        """The root mean square of Q less the true reward, where the environment knows that."""
        known = self.trainer.sensor.known_rewards()
        if known is None:
            return {}
        allowed = known.reward.new_ones(len(known.reward), self.trainer.sensor.spec.actions, dtype=torch.bool)
        estimates = self.trainer.learners[0].network(Inputs(known.observation, known.census, allowed))
        return {"q_error": float((estimates.q(known.choice[:, None]) - known.reward).square().mean().sqrt())}

    def _picture(self) -> bytes | None:
        picture, png = self.trainer.worlds.picture(), io.BytesIO()
        if picture:
            picture.save(png, "PNG")
        return png.getvalue() or None


def reporter(trainer: Trainer) -> AgainstBots | OwnFigures:
    return AgainstBots(trainer, trainer.worlds) if isinstance(trainer.worlds, Battle) else OwnFigures(trainer)
