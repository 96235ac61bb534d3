"""`pymcts arena`: a match between two players, or a round robin among more."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from pymcts._support.signals import ending_as_sigterm
from pymcts._support.terminal import console, progress
from pymcts._support.text import printable
from pymcts.arena import SPRT, Match, PlayerError, Tournament, play_match, round_robin
from pymcts.arena.referee import games_per_opening
from pymcts.arena.scorebook import Scorebook
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import (
    PLAYER_HELP,
    AsJson,
    GameName,
    MaxMoves,
    Seed,
    Threads,
    output_file,
    print_json,
    table,
)
from pymcts.games import Game, make_game
from pymcts.games.game import is_duel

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
            help="Keep games for play --replay, or Go as FILE.sgf.",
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
    total = (games + -games % games_per_opening(game)) * math.comb(len(players), 2)
    options: dict[str, Any] = {
        "games": games,
        "opening_moves": opening_moves,
        "max_moves": max_moves,
        "sprt": test,
        "seed": seed,
        "threads": threads,
        "save": book,
    }
    entrants = [placed_player(spec, game, device, threads, games) for spec in players]
    with ending_as_sigterm(), book:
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
                    _show_unfinished(book.matches, total, as_json)
            raise
        if len(players) == 2:
            _show_match(game, match, test, as_json)
        else:
            _show_tournament(tournament, as_json)


def _show_match(game: Game, match: Match, test: SPRT | None, as_json: bool) -> None:
    if as_json:
        print_json(match.summary() | {"sprt": test and _test_summary(test, match)})
        return
    low, high = match.score_interval
    lines = [
        f"{match.players[0]} against {match.players[1]} at {match.game}",
        f"  games    {_games(match)}",
        f"  result   {match.wins:,} won, {match.draws:,} drawn, {match.losses:,} lost",
        f"  score    {match.score:.1%} (95% interval {low:.1%} to {high:.1%})",
        f"  Elo      {match.elo:+z.0f} (95% interval {_span(match.elo_interval)})",
    ]
    if not (is_duel(game) and game.value_range == (-1, 1)):
        lines.append("  return   {:z.4g} against {:z.4g}, on average".format(*match.mean_returns))
    if test:
        verdict = {
            "H1": f"H1, a lead of {test.elo1:g} Elo rather than {test.elo0:g}",
            "H0": f"H0, a lead of {test.elo0:g} Elo rather than {test.elo1:g}",
            None: "undecided",
        }[test.verdict(match)]
        ratio = test.log_likelihood_ratio(match)
        lines.append(f"  SPRT     {verdict} (LLR {ratio:+.2f}, bounds ±{test.bounds[1]:.2f})")
    console().print("\n".join(map(printable, lines)), soft_wrap=True)


def _show_tournament(tournament: Tournament, as_json: bool) -> None:
    if as_json:
        print_json(tournament.summary())
        return
    standings, scores = tournament.standings, tournament.scores
    order = [tournament.players.index(row.player) for row in standings]
    against = [f"v {rank}" for rank in range(1, len(order) + 1)]
    grid = table("", "player", "Elo", "95% interval", "score", "equilibrium", *against, left=(1,))
    for rank, (row, index) in enumerate(zip(standings, order, strict=True), 1):
        grid.add_row(
            str(rank),
            printable(row.player),
            f"{row.elo:+z.0f}",
            _span(row.elo_interval),
            f"{row.score:.1%}",
            f"{row.equilibrium:.0%}",
            *("" if other == index else f"{scores[index, other]:.0%}" for other in order),
        )
    console().print(grid)
    console().print(f"\n{_games(*tournament.matches)}, at {printable(tournament.matches[0].game)}")


def _show_unfinished(matches: Sequence[Match], total: int, as_json: bool) -> None:
    """No ratings and no SPRT verdict: neither holds for the games that happened to end first."""
    if as_json:
        print_json({"interrupted": True, "matches": [match.summary() for match in matches]})
        return
    played = sum(match.games for match in matches)
    lines = [f"Interrupted after {played:,} of {total:,} games.", *map(str, matches)]
    if matches:
        lines.append("Short games end first, so an unfinished match leans towards their results.")
    console().print("\n".join(map(printable, lines)), soft_wrap=True)


def _test_summary(test: SPRT, match: Match) -> dict[str, Any]:
    return {
        "elo0": test.elo0,
        "elo1": test.elo1,
        "log_likelihood_ratio": test.log_likelihood_ratio(match),
        "bounds": test.bounds,
        "verdict": test.verdict(match),
    }


def _games(*matches: Match) -> str:
    total, moves = sum(match.games for match in matches), matches[0].opening_moves
    distinct = sum(match.distinct_games for match in matches)
    text = f"{total:,} played, {distinct:,} distinct, "
    text += f"after {moves} random opening move{'s' * (moves != 1)}"
    if given_up := sum(game.resigned is not None for match in matches for game in match.records):
        text += f"; {given_up:,} resigned"
    if cut := sum(match.truncated for match in matches):
        text += f"; {cut:,} cut off at move {matches[0].max_moves:,}"
    return text


def _span(interval: tuple[float, float]) -> str:
    return "{:+z.0f} to {:+z.0f}".format(*interval)
