"""The results of `pymcts arena`, as text or as JSON."""

from collections.abc import Sequence
from typing import Any

from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.arena import SPRT, Match, Tournament
from pymcts.cli.shared import (
    print_json,
    table,
)
from pymcts.games import Game
from pymcts.games.game import is_duel


def show_match(game: Game, match: Match, test: SPRT | None, as_json: bool) -> None:
    if as_json:
        print_json(match.summary() | {"sprt": test and _test_summary(test, match)})
        return
    low, high = match.score_interval
    lines = [
        f"{match.players[0]} against {match.players[1]} at {match.game}",
        f"  games    {_games_text(match)}",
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


def show_tournament(tournament: Tournament, as_json: bool) -> None:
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
    console().print(
        f"\n{_games_text(*tournament.matches)}, at {printable(tournament.matches[0].game)}"
    )


def show_unfinished(matches: Sequence[Match], total: int, as_json: bool) -> None:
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


def _games_text(*matches: Match) -> str:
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
