"""`mfrl render`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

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
    path = Path(config.out or "battle.gif").expanduser()
    write = WRITERS.get(path.suffix.lower())
    if not write:
        raise InputError(f"out={config.out}: it should end in .gif or .mp4")
    red, blue = (find_player(name).contestant for name in config.players)
    arena = open_arena(request, config, [red, blue])

    names = Path(config.players[0]).name, Path(config.players[1]).name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only a file that the user names is replaced, and in a sweep not even that: it may be another job's film.
    with nullcontext(path) if config.out and not request.in_sweep else _unused_name(path) as path:
        with replacing(path, locked=False) as partial:
            write(arena.film(red, blue, names, config.pixels, config.seed, config.every), partial, config.fps)
        print(f"Wrote {path}")


@contextmanager
def _unused_name(wanted: Path) -> Iterator[Path]:
    """Claims `wanted`, or that with a number, as an empty file."""
    for number in count(1):
        path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    try:
        yield path
    finally:
        if not path.stat().st_size:
            path.unlink()
