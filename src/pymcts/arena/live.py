"""Games that are played side by side, and how each kind of player chooses its moves in them."""

import random
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pymcts.arena.match import Lineup, Match
from pymcts.arena.players import OutsidePlayer, Player, make_search
from pymcts.errors import Error
from pymcts.games import CHANCE, Game
from pymcts.games.game import legal_action
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.process import OpponentError

GAMES_AT_ONCE = 512
_MOVES_SHOWN = 200


class PlayerError(Error):
    """A function or program failed, or moved illegally. `matches` holds the finished games."""

    matches: tuple[Match, ...] = ()


@dataclass
class LiveGame:
    """One game of a match, from its opening on. Chance moves as soon as it is its turn."""

    lineup: Lineup
    line: Playthrough
    dice: random.Random
    """Seeded alike in all the games of an opening, so that luck cancels as far as it can."""
    choices: random.Random
    """Seeds the players' searches, and draws the random player's moves."""
    max_moves: int
    resigned: int | None = None
    """The seat that gave up."""

    def __post_init__(self) -> None:
        self._play_chance()

    @property
    def waiting_for(self) -> int | None:
        """The match's player who is to move, or None once the game is over or cut off."""
        mover = self.line.mover
        if mover is None or self.resigned is not None or not self.line.has_time(self.max_moves):
            return None
        return self.lineup[mover]

    @property
    def is_unfinished(self) -> bool:
        """Whether neither the rules nor a resignation have ended it."""
        return self.line.mover is not None and self.resigned is None

    def play(self, action: int | None) -> None:
        """None resigns."""
        if action is None:
            self.resigned = self.line.mover
        else:
            self.line = self.line.after(action)
            self._play_chance()

    def _play_chance(self) -> None:
        while self.line.mover == CHANCE and self.line.has_time(self.max_moves):
            self.line = self.line.after(self.line.random_action(self.dice))


Chooser: TypeAlias = Callable[[Sequence[LiveGame]], Sequence[int | None]]
"""A player's action in each of the games, or None to resign."""


def play_turn(games: Iterable[LiveGame], player: int, choose: Chooser) -> None:
    """Makes a move in each game that waits for this player."""
    waiting = [live for live in games if live.waiting_for == player]
    for live, action in zip(waiting, choose(waiting) if waiting else [], strict=True):
        live.play(action)


def make_chooser(
    game: Game, player: Player, seed: int, batch_size: int | None, threads: int | None
) -> Chooser:
    if player.evaluator is None:
        return lambda games: [move_without_search(player, g.line, g.choices) for g in games]
    timed = player.config.seconds is not None
    if player.config.leaves is None and not timed:
        # By default a tree takes more leaves when few share its batch. A game's moves would then
        # depend on how many others are played beside it.
        player = replace(player, config=replace(player.config, leaves=1))
    mcts = make_search(player, game, batch_size=batch_size, threads=threads, seed=seed)
    mcts._trusts_evaluator = True  # Its weights are fixed, so the cache can outlast a move.

    def search(games: Sequence[LiveGame]) -> list[int]:
        states = [live.line.state for live in games]
        streams = [live.choices.getrandbits(63) for live in games]
        return [result.action for result in mcts.search_many(states, streams=streams)]

    if timed:  # Searches that ran together would share their seconds.
        return lambda games: [search([live])[0] for live in games]
    return search


def move_without_search(player: Player, line: Playthrough, rng: random.Random) -> int | None:
    """The move of a player that has no evaluator. Only an outside program resigns, with None."""
    if isinstance(player, OutsidePlayer):
        try:
            return player.program.move(line)
        except OpponentError as error:
            raise PlayerError(f"the player {player.name} {error}, {_place(line)}") from None
    if player.choose is None:
        return line.random_action(rng)
    try:
        action = player.choose(line.state)
    except (Exception, SystemExit) as error:
        _, *frames = traceback.extract_tb(error.__traceback__)  # Empty if the call itself failed.
        where = f" in line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
        problem = f"raised {error!r}{where}"
        raise PlayerError(f"the player {player.name} {problem}, {_place(line)}") from error
    try:
        return legal_action(line.game, line.state, action)
    except (TypeError, ValueError) as error:
        raise PlayerError(f"the player {player.name} failed {_place(line)}: {error}") from None


def _place(line: Playthrough) -> str:
    if line.plies > _MOVES_SHOWN:
        return f"after {line.plies:,} moves"
    return f"after the actions {list(line.actions)}" if line.plies else "in the initial state"
