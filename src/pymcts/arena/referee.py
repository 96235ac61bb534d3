"""Plays a match: many games at once, so that each player searches all its positions in one call."""

import os
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, cycle

from pymcts._support.arguments import checked_seed, whole
from pymcts.arena.live import (
    GAMES_AT_ONCE,
    Chooser,
    LiveGame,
    make_chooser,
    play_turn,
)
from pymcts.arena.match import GameRecord, Lineup, Match, opening_scores
from pymcts.arena.parser import as_player
from pymcts.arena.players import OutsidePlayer, Player, closing_programs
from pymcts.arena.scorebook import Scorebook
from pymcts.arena.scoring import score_opening, with_lowest_returns
from pymcts.arena.sprt import SPRT, sprt_verdict
from pymcts.games import Game
from pymcts.games.game import sides_of
from pymcts.games.length import MOST_MOVES, move_limit
from pymcts.games.playthrough import default_opening_moves, draw_opening
from pymcts.games.registry import describe_game
from pymcts.search.jobs import MAX_GAMES
from pymcts.search.results import warn_if_cut_off

_GAMES_BETWEEN_TESTS = 32


def play_match(
    game: Game,
    first: Player | str,
    second: Player | str,
    *,
    games: int = 100,
    first_opening: int = 0,
    opening_moves: int | None = None,
    max_moves: int | None = None,
    sprt: SPRT | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    threads: int | None = None,
    on_game: Callable[[GameRecord], object] | None = None,
    save: str | os.PathLike[str] | Scorebook | None = None,
) -> Match:
    """Plays seeded openings from every seat, until there are `games` or `sprt` has a verdict.

    A game depends only on the players, `seed` and the number of its opening. So ranges of openings
    can be played apart, each from its `first_opening`, and joined by `Match.merge`.
    Ctrl-C raises `Interrupted`, and a function or program that fails `PlayerError`. These and any
    other exception hold the games so far as `matches`, and the file `save` keeps them however the
    match ends. Warns if many games reach `max_moves`.
    """
    if not isinstance(game, Game):
        raise TypeError(f"game must be a pymcts.Game, as from make_game, not {game!r}")
    if not isinstance(sprt, SPRT | None):
        raise TypeError(f"sprt must be SPRT() or None, not {sprt!r}")
    per_opening = games_per_opening(game)
    count = -(-whole("games", games, 1, MAX_GAMES) // per_opening)
    openings = range(whole("first_opening", first_opening), first_opening + count)
    seed = checked_seed(seed)
    max_moves = whole("max_moves", move_limit(game, max_moves), 1, MOST_MOVES)
    if opening_moves is None:
        opening_moves = default_opening_moves(game, max_moves)
    opening_moves = whole("opening_moves", opening_moves, high=max_moves - 1)
    players = as_player(first, game), as_player(second, game)
    choosers = [make_chooser(game, player, seed, batch_size, threads) for player in players]
    names = players[0].name, players[1].name
    records: list[GameRecord] = []
    score_counts: Counter[float] = Counter()  # of the openings, for the SPRT

    def so_far() -> Match:
        ordered = sorted(with_lowest_returns(game, records), key=lambda record: record.opening)
        return Match(
            game=describe_game(game),
            players=names,
            seed=seed,
            opening_moves=opening_moves,
            max_moves=max_moves,
            records=tuple(ordered),
        )

    most = max(1, (_GAMES_BETWEEN_TESTS if sprt else GAMES_AT_ONCE) // per_opening)
    # A user's function may fail, and the games under way are then lost. So its rounds start small.
    least = 1 if any(player.choose for player in players) else most
    has_program = any(isinstance(player, OutsidePlayer) for player in players)
    play = _play_one_by_one if has_program else _play_together
    with Scorebook.of(game, save) as book:
        book.begin_match(lambda: so_far() if records else None)
        with closing_programs(*players):
            for numbers in _rounds(openings, least, most):
                started = {
                    number: _start_games(game, f"{seed}/{number}", opening_moves, max_moves)
                    for number in numbers
                }
                for ended in play(game, started, choosers):
                    records += ended
                    book.save_if_due(has_new_games=bool(ended))
                    if on_game:
                        for record in ended:
                            on_game(record)
                score_counts.update(opening_scores(records[-per_opening * len(numbers) :]))
                if sprt and sprt_verdict(sprt, score_counts):
                    break
        book.end_match(match := so_far())
        warn_if_cut_off(match.truncated, match.games)
    return match


def games_per_opening(game: Game) -> int:
    return len(_lineups(game))


def _lineups(game: Game) -> list[Lineup]:
    """Each lineup has one player on one side and the other on the rest. Its reverse follows it."""
    sides = sides_of(game)
    return [
        tuple(int(side != alone) ^ reverse for side in sides)
        for alone in (range(max(sides) + 1) if max(sides) > 1 else [0])
        for reverse in (0, 1)
    ]


def _rounds(openings: range, least: int, most: int) -> Iterator[range]:
    """The openings that are played together: half as many as are done, within those limits."""
    done = 0
    while done < len(openings):
        size = min(max(least, done // 2), most)
        yield openings[done : done + size]
        done += size


def _start_games(game: Game, seed: str, opening_moves: int, max_moves: int) -> list[LiveGame]:
    """The games of one opening, one for each lineup."""
    line = draw_opening(game, opening_moves, max_moves, random.Random(seed))
    games = []
    for number, lineup in enumerate(_lineups(game)):
        dice, choices = random.Random(f"{seed}/dice"), random.Random(f"{seed}/{number}")
        games.append(LiveGame(lineup, line, dice, choices, max_moves))
    return games


def _play_together(
    game: Game, openings: dict[int, list[LiveGame]], choosers: Sequence[Chooser]
) -> Iterator[list[GameRecord]]:
    """After each player's turn, yields the games of every opening that is now over."""
    for player, choose in cycle(enumerate(choosers)):
        play_turn(chain.from_iterable(openings.values()), player, choose)
        over = [n for n, games in openings.items() if all(g.waiting_for is None for g in games)]
        yield [record for n in over for record in score_opening(game, n, openings.pop(n))]
        if not openings:
            return


def _play_one_by_one(
    game: Game, openings: dict[int, list[LiveGame]], choosers: Sequence[Chooser]
) -> Iterator[list[GameRecord]]:
    """For an outside program. Its games are zero-sum duels, so each can be scored alone."""
    for number, games in openings.items():
        for live in games:
            yield from _play_together(game, {number: [live]}, choosers)
