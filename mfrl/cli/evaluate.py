"""`mfrl evaluate`."""

from pydantic import Field
from rich.console import Console

from mfrl.cli.matches import MatchConfig, open_arena
from mfrl.core.composition import Request
from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.evaluation import charts
from mfrl.evaluation.round_robin import enter, pairings, play
from mfrl.evaluation.standings import standings
from mfrl.runs.directory import RunDirectory
from mfrl.runs.files import replacing

RESULTS, HEAT_MAP = "results.json", "heat_map.png"


class EvaluateConfig(MatchConfig):
    games: int = Field(ge=1, le=10_000_000)
    group: bool
    out: str


def run(request: Request) -> None:
    config = parse(EvaluateConfig, request.values)
    entrants = enter(config.players, config.group)
    if not pairings(entrants):
        raise InputError("group=true leaves one player, since these runs differ only by seed: add another")
    arena = open_arena(request, config, [entrant.contestant for entrant in entrants])
    unfinished = [entrant.name for entrant in entrants if entrant.unfinished]

    console = Console(markup=False, highlight=False)
    with RunDirectory.hold(config.out) as out:
        out.refuse_to_replace(RESULTS, HEAT_MAP)
        for name in unfinished:
            console.print(f"{name} is unfinished: its policy is that of its last checkpoint", soft_wrap=True)
        matches = []
        for match in play(arena, entrants, config.games, config.seed):
            matches.append(match)
            console.print(
                f"{match.first} v {match.second}: {match.wins} won, {match.draws} drawn, {match.losses} lost; "
                f"{match.survivors:,.1f} survivors to {match.enemy_survivors:,.1f}",
                soft_wrap=True,
            )
        final = standings(entrants, matches)
        cross_play = {
            row: {column: score._asdict() for column, score in scores.items()} for row, scores in final.scores.items()
        }
        out.write_json(
            RESULTS,
            {
                "matches": [match._asdict() for match in matches],
                "ratings": final.ratings,
                "cross_play": cross_play,
                "groups": {side: [each.name for each in entrants if each.side == side] for side in final.ratings},
                "unfinished": unfinished,
                "config": config.model_dump(mode="json"),
            },
        )
        title = config.env["name"] + (f", map {size}" if (size := config.env.get("map_size")) else "")
        with replacing(out.path / HEAT_MAP) as partial:
            charts.heat_map(final, title).savefig(partial)
        console.print(*charts.tables(final, console.width))
        console.print(f"Wrote {out.path / RESULTS} and {HEAT_MAP} beside it", soft_wrap=True)
