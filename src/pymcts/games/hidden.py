"""Looks for a chance outcome or a move that a seat's observations do not show.

A search reads the whole state, so it would play as if it had seen them. `refuse_hidden` samples
games, and `why_not_open` goes through all of a small one. Both compare the lines that lead from
one state, a *fork*, to a seat's next turn: those that look alike to that seat must go on alike.
"""

import random
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game, State, has_observe, hides_information
from pymcts.games.probe import Probe, View

_STEPS = 8000
_CPU_SECONDS, _SECONDS = 2, 10
_GAMES = 20
_LINES = 8  # from one fork
_STEPS_FOR_DEALS = 6000  # enough to deal a seat the same five cards of 52 twice
_LONGEST_LINE = 200
_STEPS_FOR_PROOF = 3000
_MOVES_SHOWN = 60


def refuse_hidden(game: Game, seed: int = 0) -> None:
    """Raises GameError if random play finds something hidden. It proves nothing by finding none."""
    is_declared = not game.may_hide or hides_information(game)
    if not is_declared and has_observe(game) and all(game.observation_shape):
        _Sampler(game, seed).run()


@dataclass(frozen=True)
class _Line:
    state: State
    view: View
    moves: tuple[int, ...] = ()


class _Sampler:
    def __init__(self, game: Game, seed: int) -> None:
        self._game, self._probe, self._rng = game, Probe(game), random.Random(seed)
        self._steps_left = _STEPS
        self._began = time.process_time(), time.monotonic()
        self._lines: dict[Hashable, _Line] = {}  # by their fork, a seat and what it has seen

    def run(self) -> None:
        state = self._probe.call("initial_state")
        start = _Line(state, self._probe.view(state))
        self._compare_games(start)
        if start.view.sample_outcome:  # One draw may deal all the cards, so few lines look alike.
            self._steps_left = _STEPS_FOR_DEALS
            players = (line.view.player for line in self._at_random(start))
            first = next((player for player in players if player not in (CHANCE, None)), 0)
            while not self._is_spent():
                self._compare_lines(start, first)

    def _compare_games(self, start: _Line) -> None:
        for _ in range(_GAMES):
            forks = [
                (line, seat)
                for line in (start, *self._at_random(start))
                for seat in range(self._game.num_players)
                if line.view.player not in (seat, None)
            ]
            self._rng.shuffle(forks)  # The steps may run out before a long game's end.
            for line, seat in forks:
                if self._is_spent():
                    return
                self._compare_lines(line, seat)

    def _compare_lines(self, fork: _Line, seat: int) -> None:
        for _ in range(_LINES):
            known: list[Hashable] = [fork.moves, seat]
            for line in self._at_random(fork):
                view = line.view
                known += [view.rewards[seat]] if view.rewards[seat] else []
                known += [(view.observe, view.legal_actions)] if view.player == seat else []
                if view.player == seat and len(view.legal_actions) > 1:
                    other = self._lines.setdefault(tuple(known), line)
                    if other.moves != line.moves and self._go_on_differently(line, other):
                        self._refuse(seat, other, line)
                    break

    def _go_on_differently(self, first: _Line, second: _Line) -> bool:
        for line in self._at_random(first):
            key = self._probe.key(first.state)
            if key is not None and key == self._probe.key(second.state):
                return False
            first, second = line, self._after(second, line.moves[-1])
            if first.view != second.view:
                return True
        return False

    def _at_random(self, line: _Line) -> Iterator[_Line]:
        for _ in range(_LONGEST_LINE):
            if line.view.is_terminal or self._is_spent():
                return
            line = self._after(line, self._probe.random_move(line.state, self._rng))
            yield line

    def _is_spent(self) -> bool:
        cpu, wall = time.process_time() - self._began[0], time.monotonic() - self._began[1]
        return self._steps_left <= 0 or cpu > _CPU_SECONDS or wall > _SECONDS

    def _after(self, line: _Line, move: int) -> _Line:
        self._steps_left -= 1
        self._probe.moves = [*line.moves, move]
        state = self._probe.call("next_state", line.state, move)
        return _Line(state, self._probe.view(state), (*line.moves, move))

    def _refuse(self, seat: int, *lines: _Line) -> None:
        first, second = (list(line.moves[-_MOVES_SHOWN:]) for line in lines)
        raise GameError(
            f"observe hides a chance outcome or a move from seat {seat}, and a search would see "
            f"it: that seat sees the same after the moves {first} and {second}, but play goes on "
            f"differently. {self._game._if_hidden}"
        )


def why_not_open(game: Game) -> str | None:
    """Goes through all the states of a small game. None if every seat sees every move in them.

    The states must be hashable, and chance may move only at the start.
    """
    start = game.initial_state()
    start = game.next_state(start, 0) if game.player(start) == CHANCE else start
    children: dict[State, list[State]] = {}
    pending, steps = [start], 0
    while pending:
        if (state := pending.pop()) in children or game.is_terminal(state):
            continue
        if game.player(state) == CHANCE:
            return "a step draws random numbers"
        if (steps := steps + len(actions := game.legal_actions(state))) > _STEPS_FOR_PROOF:
            return "it has too many positions to verify that each player sees the others' moves"
        children[state] = [game.next_state(state, action) for action in actions]
        pending += children[state]

    probe = Probe(game)
    forks = [(start, seat) for seat in range(game.num_players)]
    forks += [(child, game.player(state)) for state, after in children.items() for child in after]
    for fork, seat in forks:
        turns, pending, met = set(), [fork], set()
        while pending:
            if (state := pending.pop()) in children and state not in met:
                met.add(state)
                if game.player(state) != seat:
                    pending += children[state]
                elif (view := replace(probe.view(state), rewards=())) in turns:
                    return f"seat {seat} sees the same after different moves of the others"
                else:
                    turns.add(view)
    return None
