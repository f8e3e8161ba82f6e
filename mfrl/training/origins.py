"""The users' code that a run depends on, and what becomes of the run when that changes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from mfrl.core.composition import lookup
from mfrl.core.errors import InputError
from mfrl.core.fingerprints import is_library
from mfrl.core.parts import GAME, NEIGHBOURS, Origin, edited
from mfrl.envs import resolve
from mfrl.envs.battle.rules.rewards import REWARDS
from mfrl.envs.worlds import ENVIRONMENTS
from mfrl.learners.base import LEARNERS
from mfrl.models.mean_fields import MEAN_FIELDS
from mfrl.models.networks import NETWORKS
from mfrl.players.base import PLAYERS
from mfrl.players.policy import Policy
from mfrl.players.roster import find_player, names_code
from mfrl.training.config import PYTHON_OBJECT, TrainConfig

OPPONENT = "opponent"


def origins(config: TrainConfig) -> list[Origin]:
    values = config.model_dump(mode="json")
    named: list[Any] = [(each, lookup(values, each.key)) for each in (MEAN_FIELDS, NETWORKS, LEARNERS, REWARDS)]
    named += [(ENVIRONMENTS, config.env.get("name")), *((PLAYERS, name) for name in config.pool.rivals)]
    registered = [origin for registry, name in named if (origin := registry.origin(str(name)))]
    return [*registered, *_of_the_game(config), *_of_opponents(config)]


def _of_the_game(config: TrainConfig) -> Iterator[Origin]:
    env = config.env_with_objects()
    game, neighbours, module = env.get("scenario") or env.get("parallel_env"), env.get("neighbours"), env.get("id")
    if game:
        yield Origin.of(GAME, _name(game), game)
    elif config.env.get("game") == PYTHON_OBJECT:
        yield Origin.of(GAME, _name(env["game"]), resolve(env)[1].rules.definition())
    elif isinstance(module, str) and hasattr(settings := resolve(env)[1], "source"):
        imported, game = settings.source()
        if imported and not is_library(imported.__name__):  # a library's games have their version in their names
            yield Origin.of(GAME, module, game)
            neighbours = neighbours or getattr(imported, "neighbours", None)
    if neighbours:
        yield Origin.of(NEIGHBOURS, _name(neighbours), neighbours)


def _of_opponents(config: TrainConfig) -> Iterator[Origin]:
    for name in config.pool.rivals:
        if isinstance(given := config.given_players.get(name), Policy):
            yield Origin(role=OPPONENT, name=name, module="mfrl", digest=given.digest)
        elif given is not None or names_code(name):
            contestant = given or find_player(name).contestant
            yield Origin.of(OPPONENT, name, getattr(contestant, "given", contestant))


def _name(code: Any) -> str:
    code = code.func if isinstance(code, partial) else code
    return str(getattr(code, "__name__", None) or getattr(code, "name", type(code).__name__))


def with_edits(config: TrainConfig, accept: bool) -> TrainConfig:
    """A saved run's `config`, for going on under the code as it is now."""
    parts = list(config.parts)
    for then, now in edited(config.parts, origins(config)):
        if not accept:
            raise InputError(
                f"{now} is not what {config.run_dir} was trained with: its code or its arguments differ. "
                "Start a new run, or add accept_edits=true if this one should go on with the change"
            )
        parts[parts.index(then)] = now.model_copy(update={"earlier": [*then.earlier, then.digest]})
    return config.model_copy(update={"parts": parts})
