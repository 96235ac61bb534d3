"""`pymcts arena`: a match between two players, or a round robin among more."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from pymcts._support.terminal import progress
from pymcts.cli.shared import PLAYER_HELP, AsJson, GameName, Seed, Threads, output_file

_GAMES = 100
_SPRT_GAMES = 10_000


def arena(
    name: GameName,
    players: Annotated[
        list[str], typer.Argument(metavar="PLAYER", help=f"Two or more. {PLAYER_HELP}")
    ],
    games: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"For each pair of players: {_GAMES}, or with --sprt at most {_SPRT_GAMES:,}.",
        ),
    ] = None,
    opening_moves: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Random first moves; by default, to suit the game."),
    ] = None,
    max_moves: Annotated[
        int, typer.Option(metavar="N", min=1, help="Cut a game off after this many moves.")
    ] = 1000,
    sprt: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="ELO0 ELO1",
            help="Stop once it is clear whether the first player leads by ELO0 or by ELO1.",
        ),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=output_file, help="Keep games for play --replay."),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure players against each other: a match for two, a round robin for more."""
    from pymcts.arena import (
        SPRT,
        Interrupted,
        Match,
        games_per_opening,
        play_match,
        round_robin,
        save_matches,
    )
    from pymcts.cli.arena_results import show_match, show_tournament, show_unfinished
    from pymcts.games import make_game

    if len(players) < 2:
        raise ValueError("name at least two players, as in: pymcts arena connect4 uct:1000 random")
    game = make_game(name)
    test = SPRT(*sprt) if sprt else None
    games = games or (_SPRT_GAMES if test else _GAMES)
    total = (games + -games % games_per_opening(game)) * math.comb(len(players), 2)
    options: dict[str, Any] = {
        "games": games,
        "opening_moves": opening_moves,
        "max_moves": max_moves,
        "sprt": test,
        "seed": seed,
        "threads": threads,
    }
    matches: tuple[Match, ...] = ()
    try:
        with progress("Games", total) as bar:
            options["on_game"] = lambda _: bar.advance(1)
            if len(players) == 2:
                matches = (play_match(game, players[0], players[1], **options),)
            else:
                tournament = round_robin(game, players, **options)
                matches = tournament.matches
        if len(players) > 2:
            show_tournament(tournament, as_json)
        else:
            show_match(game, matches[0], test, as_json)
    except Interrupted as stop:
        matches = stop.matches
        show_unfinished(matches, total, as_json)
        raise
    finally:  # Also when the output's reader has gone.
        if save and matches:
            save_matches(matches, save)
