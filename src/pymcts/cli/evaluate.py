"""`pymcts evaluate`: a player's mean return in a game for one."""

from typing import Annotated

import typer

from pymcts._support.terminal import console, progress
from pymcts._support.text import printable
from pymcts.arena.solo import mean_return
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import PLAYER_HELP, AsJson, GameName, MaxMoves, Seed, Threads, print_json
from pymcts.games import make_game
from pymcts.games.length import move_limit
from pymcts.games.registry import describe_game


def evaluate(
    name: GameName,
    spec: Annotated[str, typer.Argument(metavar="PLAYER", help=PLAYER_HELP)],
    games: Annotated[int, typer.Option(metavar="N", min=2, help="How many to play.")] = 100,
    max_moves: MaxMoves = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure a player's mean return in a one-player game."""
    game = make_game(name)
    player = placed_player(spec, game, device, games)
    with progress("Games", games) as bar:
        found = mean_return(
            game,
            player,
            games=games,
            max_moves=move_limit(game, max_moves),
            seed=seed,
            threads=threads,
            on_games=bar.advance,
        )
    if as_json:
        print_json({"game": describe_game(game), "player": player.name, **found._asdict()})
        return
    low, high = found.interval
    text = (
        f"{player.name} at {describe_game(game)}: mean return {found.mean_return:z.4g} "
        f"(95% interval {low:z.4g} to {high:z.4g}) in {found.games:,} games"
    )
    cut_off = f", of which {found.truncated:,} were cut off" if found.truncated else ""
    console().print(printable(text + cut_off), soft_wrap=True)
