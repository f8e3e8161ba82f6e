"""A trained policy: its file, and how it plays in the batched worlds and through PettingZoo."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings, parse
from mfrl.envs.battle.engine import Battle
from mfrl.envs.battle.observed import ObservedBattle
from mfrl.envs.battle.scenario import Unit
from mfrl.envs.battle.settings import Senses
from mfrl.envs.worlds import Sensor, Spec, Worlds
from mfrl.models.acting import Seat, decide
from mfrl.models.networks import Network
from mfrl.runs.directory import POLICY
from mfrl.runs.files import load_tensors, save_tensors
from mfrl.training.config import ActorCriticConfig, NetworkConfig, QConfig, TrainConfig

if TYPE_CHECKING:
    from mfrl.envs.pettingzoo.observations import ObservedGame

CHAMPION = Path(__file__).parents[1] / "champion.safetensors"
Player = Callable[[Tensor], Tensor]  # which agents are mine, bool (W, N) -> actions (W, N)


class Description(Settings):
    """What a policy's file holds besides the weights."""

    env: dict[str, Any]
    algo: QConfig | ActorCriticConfig = Field(discriminator="learner")
    network: NetworkConfig
    networks: int = Field(ge=1)  # one for all, or one per team
    units: list[Unit] | None  # these two in battle
    senses: Senses | None
    own_neighbours: bool = False  # a user's function said who was a neighbour


class Policy:
    """Call `reset` before each game, and then the policy itself with one army's observations."""

    env_options: dict[str, bool]

    def __init__(self, description: Description, weights: Mapping[str, Tensor]) -> None:
        self.description, self.weights = description, weights
        full_view = description.senses is not None and description.senses.view == "magent2"
        self.env_options = {"minimap_mode": True, "extra_features": full_view}
        self._random = torch.Generator().manual_seed(0)
        self._game: ObservedBattle | ObservedGame | None = None
        self.neighbours: Callable | None = None  # for a user's environment, if it was trained with such a function

    @classmethod
    def of(cls, config: TrainConfig, worlds: Worlds, networks: Sequence[Network]) -> "Policy":
        battle = worlds if isinstance(worlds, Battle) else None
        description = Description(
            env=config.env | {"name": battle.scenario.name} if battle else config.env,
            algo=config.algo,
            network=config.network,
            networks=len(networks),
            units=list(battle.scenario.units) if battle else None,
            senses=battle.settings.senses(battle.scenario) if battle else None,
            own_neighbours=worlds.own_neighbours is not None,
        )
        weights = torch.nn.ModuleList(networks).state_dict()
        return cls(description, {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()})

    def save(self, path: Path) -> None:
        save_tensors(path, self.weights, self.description.model_dump(mode="json"))

    def networks(self, spec: Spec) -> list[Network]:
        described = self.description
        with torch.random.fork_rng(devices=[]):
            networks = [Network(own, described.network, described.algo) for own in spec.each(described.networks)]
        self.copy_into(networks)
        return networks

    def copy_into(self, networks: Sequence[Network]) -> None:
        try:
            torch.nn.ModuleList(networks).load_state_dict(self.weights)
        except RuntimeError:
            described = self.description
            raise InputError(
                f"the saved weights do not fit: they need env={described.env['name']}, algo={described.algo.name}, "
                "and the network, mean field, view and self_play.shared that they were trained with"
            ) from None

    def player(self, worlds: Worlds, seed: int = 0) -> Player:
        """This policy, ready to play any of the agents of `worlds`."""
        described, neighbourhood = self.description, self.description.algo.mean_field.neighbourhood
        sensor: Sensor
        if isinstance(worlds, Battle):
            if described.units != list(worlds.scenario.units):
                raise InputError(f"a policy trained on env={described.env['name']} cannot play {worlds.scenario.name}")
            sensor = worlds.sensor(neighbourhood, described.senses)
        else:
            sensor = worlds.sensor(neighbourhood)
        networks = [network.to(worlds.device) for network in self.networks(sensor.spec)]
        random = torch.Generator(worlds.device).manual_seed(seed)
        return lambda mine: _play(sensor, networks, mine, worlds.team, random)

    def reset(self, map_size: int | None = None, seed: int | None = None, *, env: Any = None) -> None:
        """A battle policy needs `map_size`. One trained on a user's PettingZoo environment needs that `env`."""
        described, neighbourhood = self.description, self.description.algo.mean_field.neighbourhood
        if described.units is not None and described.senses is not None:
            if map_size is None:
                raise InputError("a battle policy needs the map's size: call policy.reset(map_size=...)")
            self._game = ObservedBattle(described.units, described.senses, neighbourhood, map_size)
        elif described.env["name"] == "pettingzoo":
            from mfrl.envs.pettingzoo.observations import ObservedGame  # late, because it imports PettingZoo

            if env is None:
                raise InputError("this policy needs the environment that it plays: call policy.reset(env=env)")
            if neighbourhood and described.own_neighbours and not self.neighbours:
                raise InputError("this policy was trained with a neighbour function: set policy.neighbours to it")
            self._game = ObservedGame(env, self.neighbours, neighbourhood)
        else:
            raise InputError(f"this policy is for env={described.env['name']}: play it with policy.player(worlds)")
        self._networks = self.networks(self._game.sensor.spec)
        if seed is not None:
            self._random.manual_seed(seed)

    def __call__(self, observations: Mapping[str, NDArray], infos: Mapping | None = None) -> dict[str, int]:
        game = self._game
        if game is None:
            raise InputError("call policy.reset(...) before each game")
        if not isinstance(game, ObservedBattle):
            choose = partial(_play, game.sensor, self._networks, random=self._random)
            return game.act(observations, infos or {}, choose)
        actions: dict[str, int] = {}
        for army in game.armies(observations):
            mine, team = game.show(army)
            actions |= game.remember(army, _play(game.sensor, self._networks, mine, team, self._random))
        return actions


def _play(sensor: Sensor, networks: list[Network], mine: Tensor, team: Tensor, random: torch.Generator) -> Tensor:
    masks = [mine] if len(networks) == 1 else [mine & (team == index) for index in range(len(networks))]
    _, choices = decide(sensor, list(map(Seat.at, networks, masks)), mine, random)
    return sensor.actions(choices)


def load_policy(run: str | Path) -> Policy:
    """Open a run directory, a policy file, or "champion". Nothing in the file is executed."""
    path = CHAMPION if run == "champion" else Path(run).expanduser()
    path = path / POLICY if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{run} holds no policy: there is no file {path}")
    weights, details = load_tensors(path)
    return Policy(parse(Description, details, f"{path} is damaged: "), weights)
