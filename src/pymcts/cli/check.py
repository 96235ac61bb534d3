"""`pymcts check`: whether a game keeps the rules that the search relies on."""

from typing import Annotated

import typer

from pymcts._support.terminal import console, progress
from pymcts._support.text import printable
from pymcts.cli.shared import GameName, Seed
from pymcts.games import Game, check_game, make_game
from pymcts.games.game import has_observe, symmetry_group
from pymcts.games.registry import describe_game
from pymcts.search.play import audit_trial


def check(
    name: GameName,
    games: Annotated[int, typer.Option(metavar="N", min=1, help="Random games to play.")] = 100,
    seconds: Annotated[
        float, typer.Option(metavar="T", help="Play fewer games if they take longer than this.")
    ] = 20,
    max_plies: Annotated[
        int, typer.Option(metavar="N", min=1, help="A game that lasts longer is a fault.")
    ] = 10_000,
    seed: Seed = 0,
) -> None:
    """Test a game's rules with random play, then audit a little self-play."""
    out = console()
    game = make_game(name)
    with progress("Playing at random"):
        report = check_game(game, games=games, max_plies=max_plies, seconds=seconds, seed=seed)
    out.print(f"{printable(describe_game(game))}: {_summary(game)}")
    ending = f"the longest {report.longest_game:,}" if report.games else "but no game ended"
    cut = f" (stopped after {seconds:g} s)" if report.games < games else ""
    out.print(f"Rules: no fault in {report.games:,} games, {report.plies:,} plies, {ending}{cut}")
    if not has_observe(game):
        out.print("Audit: left out, since the game has no observe method. A network needs one")
        return
    with progress("Auditing self-play"):
        audited = audit_trial(game, seed)
    out.print(
        f"Audit: no fault in {audited.games} games, {audited.evaluations:,} evaluations, "
        f"{audited.windows:,} windows"
    )


def _summary(game: Game) -> str:
    return (
        f"players {game.num_players}, actions {game.num_actions:,}, "
        f"observation {tuple(game.observation_shape)}, symmetries {len(symmetry_group(game))}"
    )
