"""`mfrl evaluate`."""

from typing import Any

from pydantic import Field
from rich.console import Console

from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.evaluation import charts
from mfrl.evaluation.arena import Arena
from mfrl.evaluation.round_robin import enter, pairings, play
from mfrl.evaluation.standings import standings
from mfrl.runs.directory import RunDirectory
from mfrl.runs.files import replacing
from mfrl.training.config import MatchConfig

RESULTS, HEAT_MAP = "results.json", "heat_map.png"


class EvaluateConfig(MatchConfig):
    games: int = Field(ge=1, le=10_000_000)
    group: bool
    out: str


def run(values: dict[str, Any]) -> None:
    config = parse(EvaluateConfig, values)
    entrants, arena = enter(config.players, config.group), Arena(config.env, config.device)
    if not pairings(entrants):
        raise InputError("group=true leaves one player, since these runs differ only by seed: add another")
    for entrant in entrants:
        arena.check(entrant.contestant)

    console = Console(markup=False, highlight=False)
    with RunDirectory.hold(config.out) as out:
        if (out.path / RESULTS).exists():
            raise InputError(f"{out.path} already holds results: choose another out")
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
                "config": config.model_dump(mode="json"),
            },
        )
        with replacing(out.path / HEAT_MAP) as partial:
            charts.heat_map(final, f"{arena.name}, map {arena.example.board.size}").savefig(partial)
        console.print(charts.table(final))
        console.print(f"Wrote {out.path / RESULTS} and {HEAT_MAP} beside it", soft_wrap=True)
