"""How much a player collects in a game for one."""

import math
import random
import statistics
from collections.abc import Callable
from typing import NamedTuple

from pymcts._support.arguments import checked_seed, whole
from pymcts.arena.live import GAMES_AT_ONCE, LiveGame, make_chooser, play_turn
from pymcts.arena.players import Player, with_bins_of
from pymcts.arena.ratings import score_interval
from pymcts.arena.scoring import final_returns
from pymcts.games import Game
from pymcts.games.environment import is_single
from pymcts.games.length import MOST_MOVES
from pymcts.games.playthrough import Playthrough
from pymcts.search.jobs import MAX_GAMES
from pymcts.search.results import warn_if_cut_off


class MeanReturn(NamedTuple):
    games: int
    truncated: int
    mean_return: float
    interval: tuple[float, float]
    """At 95%."""


class SoloGames(NamedTuple):
    returns: list[float]
    """Empty if every game was cut off, and nothing says what that is worth."""
    truncated: int


def mean_return(
    game: Game,
    player: Player,
    *,
    games: int,
    max_moves: int,
    seed: int,
    threads: int | None,
    on_games: Callable[[int], None],
) -> MeanReturn:
    """The mean of the games' summed rewards. One that is cut off counts as it does in a match."""
    if game.num_players != 1:
        raise ValueError(
            f"this game has {game.num_players} players, so a return depends on the opponent; "
            "play a match with `pymcts arena`"
        )
    games, seed = whole("games", games, 2, MAX_GAMES), checked_seed(seed)
    max_moves = whole("max_moves", max_moves, 1, MOST_MOVES)
    returns, truncated = play_alone(game, player, range(games), max_moves, seed, threads, on_games)
    if not returns:
        raise ValueError(
            f"{player.name} finished no game in {max_moves:,} moves, so it has no mean return; "
            "raise --max-moves"
        )
    warn_if_cut_off(truncated, games)
    return MeanReturn(games, truncated, statistics.mean(returns), return_interval(game, returns))


def play_alone(
    game: Game,
    player: Player,
    numbers: range,
    max_moves: int,
    seed: int,
    threads: int | None,
    on_games: Callable[[int], None] = lambda _: None,
) -> SoloGames:
    """Plays a game for each of `numbers`. Its luck depends only on that number and `seed`."""
    game = with_bins_of(player, game)
    choose = make_chooser(game, player, seed, None, threads)
    finals: list[tuple[float, ...] | None] = []
    truncated = 0
    at_once = 1 if is_single(game) else GAMES_AT_ONCE
    for start in range(0, len(numbers), at_once):
        together = numbers[start : start + at_once]
        playing = [_start_game(game, f"{seed}/{number}", max_moves) for number in together]
        while playing:
            play_turn(playing, 0, choose)
            ended = [live for live in playing if live.waiting_for is None]
            playing = [live for live in playing if live.waiting_for is not None]
            finals += map(final_returns, ended)
            truncated += sum(live.is_unfinished for live in ended)
            on_games(len(ended))
    returns = [final[0] for final in finals if final]
    if returns:  # As in a match, a forfeit without a value range counts as the lowest return.
        returns += [min(returns)] * finals.count(None)
    return SoloGames(returns, truncated)


def _start_game(game: Game, seed: str, max_moves: int) -> LiveGame:
    dice, choices = random.Random(f"{seed}/dice"), random.Random(seed)
    return LiveGame((0,), Playthrough.start(game), dice, choices, max_moves)


def return_interval(game: Game, returns: list[float]) -> tuple[float, float]:
    """As for a match's score if the returns are bounded, and else by the normal approximation."""
    low, high = game.value_range or (math.inf, -math.inf)
    if not game.step_rewards and low <= min(returns) <= max(returns) <= high:
        least, most = score_interval([(each - low) / (high - low) for each in returns])
        return low + least * (high - low), low + most * (high - low)
    mean, margin = statistics.mean(returns), 1.96 * statistics.stdev(returns) / len(returns) ** 0.5
    return mean - margin, mean + margin
