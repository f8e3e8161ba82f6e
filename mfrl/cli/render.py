"""`mfrl render`."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.evaluation.arena import Arena, load_contestant
from mfrl.runs.files import replacing
from mfrl.runs.film import write_gif, write_mp4
from mfrl.training.config import MatchConfig

WRITERS = {".gif": write_gif, ".mp4": write_mp4}


class RenderConfig(MatchConfig):
    players: list[str] = Field(min_length=2, max_length=2)
    out: str
    pixels: int = Field(ge=200, le=4000, multiple_of=2)
    fps: float = Field(gt=0, le=50)
    every: PositiveInt


def run(values: dict[str, Any]) -> None:
    config = parse(RenderConfig, values)
    path = Path(config.out).expanduser()
    write = WRITERS.get(path.suffix.lower())
    if not write:
        raise InputError(f"out={config.out}: it should end in .gif or .mp4")
    red, blue = map(load_contestant, config.players)
    arena = Arena(config.env, config.device)
    arena.check(red)
    arena.check(blue)

    names = Path(config.players[0]).name, Path(config.players[1]).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        write(arena.film(red, blue, names, config.pixels, config.seed, config.every), partial, config.fps)
    print(f"Wrote {path}")
