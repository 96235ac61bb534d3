"""Loads OpenSpiel's games, and adapts the sequential ones."""

import difflib
import functools
import hashlib
import importlib
import math
import re
import subprocess
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts._support.optional import require
from pymcts.errors import GameError
from pymcts.games.adapters.openspiel_boards import board_of
from pymcts.games.game import Game, legal_action
from pymcts.games.grid import ActionCells

# Registered as games of perfect information, though the state holds what the player must guess.
_SECRETLY_HIDDEN = "python_hangman"
# Its clones read the memory of their original, even once that is freed.
_UNSAFE_TO_CLONE = "morpion_solitaire"
# With three or four players it lists a jump twice, if either of two pawns can be jumped.
_REPEATS_ACTIONS = "quoridor"

_TRIAL_SECONDS = 60
_UNPLAYABLE = 65  # the trial's exit status, after it has printed the reason
_TRIAL = f"""
import sys, pyspiel
if sys.argv[1].partition("(")[0] in pyspiel.registered_names():
    try:
        game = pyspiel.load_game(sys.argv[1])
        state, kind = game.new_initial_state(), game.get_type()
        for _ in range(1000):  # through the deal
            if kind.dynamics.name != "SEQUENTIAL" or not state.is_chance_node():
                break
            if not state.legal_actions():
                raise ValueError("chance runs out of outcomes, as when a deal needs too many cards")
            state.apply_action(state.legal_actions()[0])
        if kind.dynamics.name == "SEQUENTIAL" and state.legal_actions():
            state.apply_action(state.legal_actions()[0])
    except Exception as error:
        print(str(error).partition("Available games")[0].strip() or repr(error), end="")
        sys.exit({_UNPLAYABLE})
"""


@dataclass(eq=False, slots=True)
class Position:
    game: str
    state: Any
    """A pyspiel.State."""
    earlier_returns: Sequence[float]
    """What each seat had gathered before arriving here."""
    key: bytes = b""
    """A digest of the moves that led here, which unlike their list does not grow."""
    _moves: list[int] | None = None

    def moves(self) -> list[int]:
        """The legal actions or chance outcomes. Kept, since every move is checked against them."""
        if self._moves is None:
            self._moves = self.state.legal_actions()
            if _REPEATS_ACTIONS in self.game:
                self._moves = sorted(set(self._moves))
        return self._moves


class OpenSpielGame(Game):
    """Adapts a pyspiel.Game.

    Most of OpenSpiel's observations do not say whose turn it is, which a network must know. So the
    mover is added, one-hot: as planes after a stack of planes, else after the flat observation.
    A game that has no observation is shown as the number of times each action has been played.
    """

    def __init__(self, game: Any) -> None:
        self._game = game
        kind = game.get_type()
        self.name = str(game).removesuffix("()")
        self.num_players = game.num_players()
        self.num_actions = game.num_distinct_actions()
        self.zero_sum = kind.utility.name == "ZERO_SUM"
        self.has_chance = kind.chance_mode.name != "DETERMINISTIC"
        self.step_rewards = kind.reward_model.name == "REWARDS"
        # OpenSpiel bounds the return of a whole game, not what is still to come.
        self.value_range = None if self.step_rewards else (game.min_utility(), game.max_utility())
        self._no_rewards: Sequence[float] = (0.0,) * self.num_players

        self._has_tensor = kind.provides_observation_tensor
        shape = self._tensor_shape()
        seats = self.num_players if self.num_players > 1 else 0
        first, *rest = shape if len(shape) == 3 or not seats else [math.prod(shape)]
        self.observation_shape = (first + seats, *rest)
        self._tensor_size = math.prod(shape)
        self._mover_offset = first if seats else None
        self._board = board_of(game)
        self.grid_spec = self._board.grid if self._board else None

    def initial_state(self) -> Position:
        return Position(self.name, self._game.new_initial_state(), self._no_rewards)

    def next_state(self, position: Position, action: int) -> Position:
        action = self._legal(position, action)
        returns = position.state.returns() if self.step_rewards else self._no_rewards
        key = hashlib.blake2b(b"%b%d" % (position.key, action), digest_size=16).digest()
        if _UNSAFE_TO_CLONE not in self.name:
            return Position(self.name, position.state.child(action), returns, key)
        state = self._game.new_initial_state()
        for move in [*position.state.history(), action]:
            state.apply_action(move)
        return Position(self.name, state, returns, key)

    def legal_actions(self, position: Position) -> list[int]:
        return list(self._own(position).moves())

    def player(self, position: Position) -> int:
        mover: int = self._own(position).state.current_player()  # Its number for chance is ours.
        return mover

    def is_terminal(self, position: Position) -> bool:
        return bool(self._own(position).state.is_terminal())

    def rewards(self, position: Position) -> Sequence[float]:
        # From the returns, because some games repeat `rewards()` at the chance nodes that follow.
        state = self._own(position).state
        if not self.step_rewards:
            return state.returns() if state.is_terminal() else self._no_rewards
        pairs = zip(state.returns(), position.earlier_returns, strict=True)
        return [now - before for now, before in pairs]

    def observe(self, position: Position) -> NDArray[np.float32]:
        return self.observe_state(self._own(position).state)

    def observe_state(self, state: Any) -> NDArray[np.float32]:
        """The observation of a pyspiel.State."""
        mover = max(state.current_player(), 0)
        observation = np.zeros(self.observation_shape, np.float32)
        observation.reshape(-1)[: self._tensor_size] = self._tensor(state, mover)
        if self._mover_offset is not None:
            observation[self._mover_offset + mover] = 1
        return observation

    def chance_outcomes(self, position: Position) -> list[tuple[int, float]]:
        state = self._own(position).state
        if not state.is_chance_node():
            return []
        outcomes, legal = list(state.chance_outcomes()), position.moves()
        if len(outcomes) <= len(legal):
            return outcomes
        # Without pass_cards, hearts still lists the directions to pass in.
        total = sum(chance for outcome, chance in outcomes if outcome in legal)
        return [(outcome, chance / total) for outcome, chance in outcomes if outcome in legal]

    def key(self, position: Position) -> Hashable:
        # Only the moves are safe to go by: a state's text omits repetitions and move counters.
        return self._own(position).key

    def render(self, position: Position) -> str:
        return str(self._own(position).state).rstrip()

    def action_name(self, position: Position, action: int) -> str:
        action = self._legal(position, action)
        return str(position.state.action_to_string(position.state.current_player(), action))

    def grid_cells(self, position: Position) -> str:
        if self._board is None:
            raise GameError(f"openspiel:{self.name} states no grid")
        return self._board.cells(self._own(position).state)

    def action_cells(self, position: Position, action: int) -> ActionCells:
        after = self.next_state(position, action)
        return (
            self._board.action_cells(position.state, after.state) if self._board else (None, None)
        )

    def other_names(self, position: Position) -> dict[str, int]:
        """Further ways to type the legal moves: in chess, e2e4 beside OpenSpiel's e4."""
        import pyspiel

        state = self._own(position).state
        if not isinstance(state, pyspiel.ChessState) or state.is_chance_node():
            return {}
        board = state.board()
        return {pyspiel.chess.action_to_move(a, board).to_lan(): a for a in state.legal_actions()}

    def _legal(self, position: Position, action: int) -> int:
        """OpenSpiel trusts an action, even only to name it, and may crash on a false one."""
        if type(action) is int and action in self._own(position).moves():
            return action
        return legal_action(self, position, action)

    def _own(self, position: object) -> Position:
        if not isinstance(position, Position):
            raise TypeError(
                f"expected a state of openspiel:{self.name}, made by its initial_state and "
                f"next_state, not {type(position).__name__}"
            )
        if position.game != self.name:
            raise ValueError(f"this state is from another game: {position.game}, not {self.name}")
        return position

    def _tensor_shape(self) -> list[int]:
        return self._game.observation_tensor_shape() if self._has_tensor else [self.num_actions]

    def _tensor(self, state: Any, mover: int) -> Any:
        if self._has_tensor:
            return state.observation_tensor(mover)
        played = [step.action for step in state.full_history() if step.player >= 0]
        return np.bincount(played, minlength=self.num_actions)


def load_openspiel(name: str, refuse: Callable[[str, Any], None]) -> Any:
    """The pyspiel.Game. `refuse(name, game_type)` raises for a kind that the caller cannot use."""
    require("a game from OpenSpiel", "pyspiel", pip="open_spiel", error=GameError)
    import pyspiel

    name = re.sub(r"\s*([(,=)])\s*", r"\1", name).removesuffix("()")
    short_name = name.partition("(")[0]
    if short_name not in pyspiel.registered_names():
        importlib.import_module("open_spiel.python.games")  # registers those written in Python
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if ":" in short_name:
        wanted = "{}({})".format(*name.split(":", 1))
        raise ValueError(f"OpenSpiel takes its parameters in brackets, as in openspiel:{wanted}")
    if short_name not in kinds:
        close = difflib.get_close_matches(short_name, kinds)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise ValueError(f"OpenSpiel has no game {short_name!r}{hint}")

    # A wrapper, such as misere(game=...), has its true kind only once it is loaded.
    kind = kinds[short_name]
    if kind.default_loadable:
        refuse(name, kind)
    elif name == short_name:
        takes = ", ".join(kind.parameter_specification)
        raise ValueError(f"openspiel:{name} needs parameters, in brackets; it takes {takes}")
    if name != short_name:
        _try_in_another_process(name)
    try:
        game = pyspiel.load_game(name)
    except pyspiel.SpielError as error:
        raise ValueError(f"OpenSpiel cannot play {name!r}: {error}") from None
    refuse(name, game.get_type())
    return game


def is_hidden(name: str, kind: Any) -> bool:
    return kind.information.name != "PERFECT_INFORMATION" or _SECRETLY_HIDDEN in name


def refuse_unsearchable(name: str, kind: Any, may_hide: bool = False) -> None:
    if kind.dynamics.name == "MEAN_FIELD":
        reason = "is a mean-field game, in which a population moves and not a player"
    elif kind.dynamics.name == "SIMULTANEOUS":
        reason = "has simultaneous moves, so a tree search cannot play it; see `pymcts regret`"
    elif is_hidden(name, kind) and not may_hide:
        reason = "has hidden information, which this search would see; pymcts.MCTS does not"
    elif kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        reason = "samples its own chance events, so a search cannot list or weigh them"
    else:
        return
    raise GameError(f"openspiel:{name} {reason}")


@functools.lru_cache
def _try_in_another_process(name: str) -> None:
    """Some parameters, such as connect_four(rows=0), crash OpenSpiel and its process."""
    command = [sys.executable, "-P", "-c", _TRIAL, name]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise ValueError(f"OpenSpiel did not start {name!r} within {_TRIAL_SECONDS} s") from None
    if trial.returncode == _UNPLAYABLE:
        raise ValueError(f"OpenSpiel cannot play {name!r}: {trial.stdout.decode(errors='replace')}")
    if trial.returncode not in (0, 1):  # 1: only this process can import pyspiel
        raise ValueError(f"OpenSpiel crashes on {name!r}; check its parameters")
