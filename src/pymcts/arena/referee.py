"""Plays a match: many games at once, so that each player searches all its positions in one call."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pymcts._support.arguments import whole
from pymcts.arena.cut_off import final_returns, warn_if_many, with_stand_ins
from pymcts.arena.match import GameRecord, Match, opening_scores
from pymcts.arena.openings import default_opening_moves, draw_opening
from pymcts.arena.players import Player, as_player, game_for
from pymcts.arena.playthrough import Playthrough
from pymcts.arena.seating import Lineup, games_per_opening, lineups, scores
from pymcts.arena.sprt import SPRT, verdict_on
from pymcts.games import CHANCE, Game, describe_game
from pymcts.search import MCTS

MOST_GAMES = 1_000_000
MOST_MOVES = 100_000
_GAMES_AT_ONCE = 512
_GAMES_BETWEEN_TESTS = 32


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during play. `matches` holds every opening whose games had all ended."""

    def __init__(self, matches: Sequence[Match] = ()) -> None:
        super().__init__()
        self.matches = tuple(matches)


@dataclass
class _Table:
    lineup: Lineup
    line: Playthrough
    dice: random.Random
    """Alike at all the tables of an opening, so that luck cancels as far as it can."""
    choices: random.Random
    max_moves: int

    def play(self, action: int) -> None:
        self.line = self.line.after(action)
        self.roll()

    def roll(self) -> None:
        while self.line.mover == CHANCE and self.line.plies < self.max_moves:
            self.line = self.line.after(self.line.random_action(self.dice))

    def record(self, opening: int, score: float) -> GameRecord:
        line, cut = self.line, self.line.mover is not None
        return GameRecord(
            opening=opening,
            lineup=self.lineup,
            actions=line.actions,
            returns=final_returns(line) or line.returns,
            truncated=cut,
            score=score,
        )

    @property
    def waiting_for(self) -> int | None:
        """The match's player who is to move, or None once the game is over or cut off."""
        if self.line.mover is None or self.line.plies >= self.max_moves:
            return None
        return self.lineup[self.line.mover]


_Chooser: TypeAlias = Callable[[Sequence[_Table]], list[int]]


def play_match(
    game: Game,
    first: Player | str,
    second: Player | str,
    *,
    games: int = 100,
    first_opening: int = 0,
    opening_moves: int | None = None,
    max_moves: int = 1000,
    sprt: SPRT | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    threads: int | None = None,
    on_game: Callable[[GameRecord], object] | None = None,
) -> Match:
    """Plays seeded openings from every seat, until there are `games` or `sprt` has a verdict.

    A game depends only on the players, `seed` and the number of its opening. So ranges of openings
    can be played apart, each from its `first_opening`, and joined by `Match.merge`.
    Ctrl-C raises `Interrupted`, with the games so far. Warns if many games reach `max_moves`.
    """
    if not isinstance(game, Game):
        raise TypeError(f"game must be a pymcts.Game, as from make_game, not {game!r}")
    if not isinstance(sprt, SPRT | None):
        raise TypeError(f"sprt must be SPRT() or None, not {sprt!r}")
    per_opening = games_per_opening(game)
    count = -(-whole("games", games, 1, MOST_GAMES) // per_opening)
    openings = range(whole("first_opening", first_opening), first_opening + count)
    seed = whole("seed", seed, high=2**64 - 1)
    max_moves = whole("max_moves", max_moves, 1, MOST_MOVES)
    if opening_moves is None:
        opening_moves = default_opening_moves(game, max_moves)
    opening_moves = whole("opening_moves", opening_moves, high=max_moves - 1)
    players = as_player(first, game), as_player(second, game)
    choosers = [_chooser(game, player, seed, batch_size, threads) for player in players]
    names = players[0].name, players[1].name
    records: list[GameRecord] = []
    scored: Counter[float] = Counter()

    def so_far() -> Match:
        ordered = tuple(sorted(with_stand_ins(game, records), key=lambda record: record.opening))
        return Match(
            game=describe_game(game),
            players=names,
            seed=seed,
            opening_moves=opening_moves,
            max_moves=max_moves,
            records=ordered,
        )

    step = max(1, (_GAMES_BETWEEN_TESTS if sprt else _GAMES_AT_ONCE) // per_opening)
    try:
        for start in range(0, count, step):
            tables = {
                opening: _set_tables(game, f"{seed}/{opening}", opening_moves, max_moves)
                for opening in openings[start : start + step]
            }
            for ended in _play_out(game, tables, choosers):
                records += ended
                scored.update(opening_scores(ended))
                if on_game:
                    for record in with_stand_ins(game, ended):
                        on_game(record)
            if sprt and verdict_on(sprt, scored):
                break
    except KeyboardInterrupt:
        raise Interrupted([so_far()] if records else []) from None
    match = so_far()
    warn_if_many(match)
    return match


def _set_tables(game: Game, seed: str, opening_moves: int, max_moves: int) -> list[_Table]:
    line = draw_opening(game, opening_moves, max_moves, random.Random(seed))
    tables = [
        _Table(seats, line, random.Random(f"{seed}/dice"), random.Random(f"{seed}/{n}"), max_moves)
        for n, seats in enumerate(lineups(game))
    ]
    for table in tables:
        table.roll()
    return tables


def _play_out(
    game: Game, openings: dict[int, list[_Table]], choosers: Sequence[_Chooser]
) -> Iterator[list[GameRecord]]:
    """Yields the games of each opening together, once they are all over."""
    while openings:
        for player, choose in enumerate(choosers):
            waiting = [t for tables in openings.values() for t in tables if t.waiting_for == player]
            for table, action in zip(waiting, choose(waiting) if waiting else [], strict=True):
                table.play(action)
        for opening, tables in list(openings.items()):
            if all(table.waiting_for is None for table in tables):
                del openings[opening]
                results = scores(game, [final_returns(table.line) for table in tables])
                yield [t.record(opening, score) for t, score in zip(tables, results, strict=True)]


def _chooser(
    game: Game, player: Player, seed: int, batch_size: int | None, threads: int | None
) -> _Chooser:
    if player.evaluator is None:
        return lambda tables: [table.line.random_action(table.choices) for table in tables]
    config, timed = player.config, player.config.seconds is not None
    if config.leaves is None and not timed:
        config = replace(config, leaves=1)  # Else a game would depend on how many run beside it.
    seen = game_for(player, game)
    mcts = MCTS(seen, player.evaluator, config, batch_size=batch_size, threads=threads, seed=seed)

    def search(tables: Sequence[_Table]) -> list[int]:
        states = [table.line.state for table in tables]
        streams = [table.choices.getrandbits(63) for table in tables]
        return [result.action for result in mcts.search_many(states, streams=streams)]

    if timed:  # Searches that ran together would share their seconds.
        return lambda tables: [search([table])[0] for table in tables]
    return search
