"""Plays a match: many games at once, so that each player searches all its positions in one call."""

import os
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle

from pymcts._support.arguments import whole
from pymcts.arena.live import (
    GAMES_AT_ONCE,
    Chooser,
    LiveGame,
    is_forfeit,
    make_chooser,
    play_turn,
    warn_if_cut_off,
)
from pymcts.arena.match import GameRecord, Lineup, Match, opening_scores
from pymcts.arena.parser import as_player
from pymcts.arena.players import OutsidePlayer, Player, dismissing
from pymcts.arena.scorebook import Scorebook
from pymcts.arena.sprt import SPRT, sprt_verdict
from pymcts.games import Game
from pymcts.games.game import is_duel
from pymcts.games.length import MOST_MOVES, move_limit
from pymcts.games.playthrough import default_opening_moves, draw_opening
from pymcts.games.registry import describe_game

MOST_GAMES = 1_000_000
_GAMES_BETWEEN_TESTS = 32
_ROUNDING = 1e-12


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
    count = -(-whole("games", games, 1, MOST_GAMES) // per_opening)
    openings = range(whole("first_opening", first_opening), first_opening + count)
    seed = whole("seed", seed, high=2**64 - 1)
    max_moves = whole("max_moves", move_limit(game, max_moves), 1, MOST_MOVES)
    if opening_moves is None:
        opening_moves = default_opening_moves(game, max_moves)
    opening_moves = whole("opening_moves", opening_moves, high=max_moves - 1)
    players = as_player(first, game), as_player(second, game)
    choosers = [make_chooser(game, player, seed, batch_size, threads) for player in players]
    names = players[0].name, players[1].name
    records: list[GameRecord] = []
    scored: Counter[float] = Counter()

    def so_far() -> Match:
        ordered = sorted(_with_lowest_returns(game, records), key=lambda record: record.opening)
        return Match(
            game=describe_game(game),
            players=names,
            seed=seed,
            opening_moves=opening_moves,
            max_moves=max_moves,
            records=tuple(ordered),
        )

    step = max(1, (_GAMES_BETWEEN_TESTS if sprt else GAMES_AT_ONCE) // per_opening)
    has_function = any(player.choose for player in players)
    has_program = any(isinstance(player, OutsidePlayer) for player in players)
    play = _play_one_by_one if has_program else partial(_play_out, game)
    with Scorebook.of(game, save) as book:
        book.begin_match(lambda: so_far() if records else None)
        with dismissing(*players):
            for part in _parts(openings, 1 if has_function else step, step):
                started = {
                    opening: _start_games(game, f"{seed}/{opening}", opening_moves, max_moves)
                    for opening in part
                }
                for ended in play(started, choosers):
                    records += chain.from_iterable(ended)
                    book.note_turn(has_news=bool(ended))
                    if on_game:
                        for record in chain(*(_with_lowest_returns(game, each) for each in ended)):
                            on_game(record)
                scored.update(opening_scores(records[-per_opening * len(part) :]))
                if sprt and sprt_verdict(sprt, scored):
                    break
        book.end_match(match := so_far())
        warn_if_cut_off(match.truncated, match.games)
    return match


def _parts(openings: range, first: int, most: int) -> Iterator[range]:
    """The openings that are played together. A part can be lost, so they may begin small."""
    done = 0
    while done < len(openings):
        size = min(max(first, done // 2), most)
        yield openings[done : done + size]
        done += size


def _start_games(game: Game, seed: str, opening_moves: int, max_moves: int) -> list[LiveGame]:
    """The games of one opening, one for each lineup."""
    line = draw_opening(game, opening_moves, max_moves, random.Random(seed))
    games = []
    for number, lineup in enumerate(_lineups(game)):
        dice, choices = random.Random(f"{seed}/dice"), random.Random(f"{seed}/{number}")
        games.append(LiveGame(lineup, line, dice, choices, max_moves))
        games[-1].play_chance()
    return games


def _play_one_by_one(
    openings: dict[int, list[LiveGame]], choosers: Sequence[Chooser]
) -> Iterator[list[list[GameRecord]]]:
    """For an outside program. Its games are zero-sum duels, so each has a score of its own."""
    for opening, games in openings.items():
        for live in games:
            while (player := live.waiting_for) is not None:
                play_turn([live], player, choosers[player])
                yield []
            yield [[live.record(opening, _score([live]))]]


def _play_out(
    game: Game, openings: dict[int, list[LiveGame]], choosers: Sequence[Chooser]
) -> Iterator[list[list[GameRecord]]]:
    """After each player's turn, yields the games of every opening that is now over."""
    for player, choose in cycle(enumerate(choosers)):
        play_turn(chain.from_iterable(openings.values()), player, choose)
        over = [n for n, games in openings.items() if all(g.waiting_for is None for g in games)]
        yield [_records(game, opening, openings.pop(opening)) for opening in over]
        if not openings:
            return


def _records(game: Game, opening: int, games: Sequence[LiveGame]) -> list[GameRecord]:
    scores = _scores(game, games)
    return [live.record(opening, score) for live, score in zip(games, scores, strict=True)]


def games_per_opening(game: Game) -> int:
    return len(_lineups(game))


def _lineups(game: Game) -> list[Lineup]:
    """Each lineup has one player in one seat and the other in the rest. Its reverse follows it."""
    seats = range(game.num_players)
    return [
        tuple(int(seat != alone) ^ reverse for seat in seats)
        for alone in (seats if game.num_players > 2 else [0])
        for reverse in (0, 1)
    ]


def _scores(game: Game, games: Sequence[LiveGame]) -> list[float]:
    """1, 0.5 or 0 for the first player in each game of an opening.

    In a two-player zero-sum game the higher return wins. Elsewhere a seat is comparable only with
    itself, so a game and its reverse both go to the player who collected more over the two.
    """
    together = 1 if is_duel(game) else 2
    groups = (games[start : start + together] for start in range(0, len(games), together))
    return [score for group in groups for score in [_score(group)] * together]


def _score(games: Sequence[LiveGame]) -> float:
    """Whoever forfeited fewer seats wins, and otherwise whoever collected more."""
    forfeits, gains = 0, []
    # With step rewards, a game that was cut off is credited with the final rewards of its reverse,
    # if that has finished. Otherwise stalling would avoid a final cost.
    game, ended = games[0].line.game, [live.line for live in games if live.line.mover is None]
    ending = list(map(float, game.rewards(ended[0].state))) if game.step_rewards and ended else []
    for live in games:
        values = live.final_returns()
        signs = [-1 if player else 1 for player in live.lineup]
        if values is None:
            forfeits += sum(signs)
        else:
            gains += [sign * value for sign, value in zip(signs, values, strict=True)]
            if live.line.mover is not None:
                gains += [sign * value for sign, value in zip(signs, ending, strict=False)]
    if forfeits:
        return float(forfeits < 0)
    # Equal rewards, summed in another order, may differ in their last digits.
    tie = _ROUNDING * max(map(abs, gains), default=0)
    return 0.5 if abs(sum(gains)) <= tie else float(sum(gains) > 0)


def _with_lowest_returns(game: Game, records: Sequence[GameRecord]) -> list[GameRecord]:
    """Without a value range, a forfeited game is recorded with the lowest return of any other."""
    if not is_forfeit(game) or game.value_range is not None:
        return list(records)
    lowest = min((min(each.returns) for each in records if not each.truncated), default=0.0)
    returns = (lowest,) * game.num_players
    return [replace(each, returns=returns) if each.truncated else each for each in records]
