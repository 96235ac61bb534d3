"""`pymcts arena`: a match between two players, or a round robin among more."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from pymcts._support.signals import fatal_signals_as_sigterm
from pymcts._support.terminal import progress
from pymcts.arena import SPRT, PlayerError, play_match, round_robin
from pymcts.arena.referee import games_per_opening
from pymcts.arena.scorebook import Scorebook
from pymcts.cli.match_results import show_match, show_tournament, show_unfinished
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import (
    PLAYER_HELP,
    AsJson,
    GameName,
    MaxMoves,
    Seed,
    Threads,
    output_file,
)
from pymcts.games import make_game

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
    max_moves: MaxMoves = None,
    sprt: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="ELO0 ELO1",
            help="Stop once it is clear whether the first player leads by ELO0 or by ELO1.",
        ),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=output_file,
            help="Keep games for play --replay, Go as FILE.sgf, or chess as FILE.pgn.",
        ),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure players against each other: a match for two, a round robin for more."""
    if len(players) < 2:
        raise ValueError("name at least two players, as in: pymcts arena connect4 uct:1000 random")
    game = make_game(name)
    book = Scorebook(game, save)
    test = SPRT(*sprt) if sprt else None
    games = games or (_SPRT_GAMES if test else _GAMES)
    per_pair = games + -games % games_per_opening(game)  # rounded up to whole openings
    total = per_pair * math.comb(len(players), 2)
    options: dict[str, Any] = {
        "games": games,
        "opening_moves": opening_moves,
        "max_moves": max_moves,
        "sprt": test,
        "seed": seed,
        "threads": threads,
        "save": book,
    }
    entrants = [placed_player(spec, game, device, games) for spec in players]
    with fatal_signals_as_sigterm(), book:
        try:
            with progress("Games", total) as bar:
                options["on_game"] = lambda _: bar.advance(1)
                if len(players) == 2:
                    match = play_match(game, entrants[0], entrants[1], **options)
                else:
                    tournament = round_robin(game, entrants, **options)
        except BaseException as error:
            if book.matches or isinstance(error, KeyboardInterrupt | PlayerError):
                with suppress(OSError):  # The terminal may be gone.
                    show_unfinished(book.matches, total, as_json)
            raise
        if len(players) == 2:
            show_match(game, match, test, as_json)
        else:
            show_tournament(tournament, as_json)
