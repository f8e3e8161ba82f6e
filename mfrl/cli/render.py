"""`mfrl render`."""

from itertools import count
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from pydantic import Field, PositiveInt

from mfrl.cli.matches import MatchConfig, open_arena
from mfrl.core.composition import Request
from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.players.roster import find_player
from mfrl.runs.files import replacing
from mfrl.runs.film import write_gif, write_mp4

WRITERS = {".gif": write_gif, ".mp4": write_mp4}


class RenderConfig(MatchConfig):
    players: list[str] = Field(min_length=2, max_length=2)
    out: str | None
    pixels: int = Field(ge=200, le=4000, multiple_of=2)
    fps: float = Field(gt=0, le=50)
    every: PositiveInt


def run(request: Request) -> None:
    config = parse(RenderConfig, request.values)
    path = Path(config.out).expanduser() if config.out else None
    if path and request.in_sweep:  # or each job would write over the last one's film
        path = path.with_stem(f"{path.stem}-{HydraConfig.get().job.num}")
    path = path or _free_name()
    write = WRITERS.get(path.suffix.lower())
    if not write:
        raise InputError(f"out={config.out}: it should end in .gif or .mp4")
    red, blue = (find_player(name).contestant for name in config.players)
    arena = open_arena(request, config, [red, blue])

    names = Path(config.players[0]).name, Path(config.players[1]).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, locked=False) as partial:
        write(arena.film(red, blue, names, config.pixels, config.seed, config.every), partial, config.fps)
    print(f"Wrote {path}")


def _free_name() -> Path:
    """Only a file that the user names is replaced."""
    names = (Path(f"battle-{number}.gif" if number > 1 else "battle.gif") for number in count(1))
    return next(name for name in names if not name.exists())
