"""A `Game` of alpha-zero-general for the drop-in search, with its answers cached by position."""

import itertools
import logging
from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts._support.dice import generator_states
from pymcts.compat.alpha_zero_general.boards import copied
from pymcts.errors import EvaluatorError, GameError
from pymcts.games import Game
from pymcts.search.replies import check_priors, numbers, one_value

log = logging.getLogger(__name__)

# Watching the generators costs as much as a small game's step, so only some steps are watched.
_FIRST_CHECKED, _CHECKED_EVERY = 32, 16


@dataclass(eq=False, slots=True, weakref_slot=True)
class Position:
    """All that the game and the net have said about one canonical board."""

    number: int
    """Its key in the engine."""
    board: Any
    result: Any
    """For the mover; 0 while the game goes on."""
    mask: NDArray[Any] | None = None
    """Kept only until the priors are known."""
    actions: NDArray[np.intp] | None = None
    priors: NDArray[np.floating[Any]] | None = None
    """One for each of `actions`, the legal ones."""
    value: float = 0

    def set_evaluation(self, policy: Any, value: Any) -> None:
        """Stores the net's answer, masked and normalised in the precision of the original."""
        assert self.mask is not None
        policy, self.value = numbers("the net", policy), one_value("the net", value)
        if policy.shape != self.mask.shape:
            raise EvaluatorError(
                f"the net gave a policy of shape {policy.shape}, not {self.mask.shape}"
            )
        check_priors("the net", policy)
        masked = policy * self.mask
        if masked.sum() == 0:
            log.error("The net gave every valid move the probability 0; they now share it equally.")
            masked = masked + self.mask
        self.priors, self.mask = masked[self.actions] / masked.sum(), None


_State: TypeAlias = tuple[Position, int]
"""A position and the seat to move, which a canonical board does not show."""


class Positions(Game):
    value_range = None  # The original takes any result as it is.
    observation_shape = (0,)

    def __init__(self, game: Any, table: MutableMapping[Hashable, Position], flip: bool) -> None:
        """With `flip`, the seats alternate even if the game says that one moves again."""
        self.game = game
        self.table = table
        self.num_actions = game.getActionSize()
        self._flip = flip
        self._numbers, self._steps = itertools.count(), itertools.count()

    def locate(self, board: Any) -> Position:
        """The position of a canonical board. If it is new, it is added, with a copy of `board`."""
        key = self.game.stringRepresentation(board)
        position = self.table.get(key)
        if position is None:
            board = copied(board)
            result = self.game.getGameEnded(copied(board), 1)
            position = self.table[key] = Position(next(self._numbers), board, result)
        return position

    def over_all_actions(self, position: Position, values: Any) -> NDArray[Any]:
        """Turns one number for each legal action into one for each action, with 0 for the rest."""
        spread = np.zeros(self.num_actions, np.asarray(values).dtype)
        spread[position.actions] = values
        return spread

    def initial_state(self) -> _State:
        return self.locate(self.game.getCanonicalForm(copied(self.game.getInitBoard()), 1)), 0

    def next_state(self, state: _State, action: int) -> _State:
        position, seat = state
        count = next(self._steps)
        is_checked = count < _FIRST_CHECKED or count % _CHECKED_EVERY == 0
        step = self._checked_step if is_checked else self._step
        board, player = step(position.board, action)
        following = self.locate(self.game.getCanonicalForm(board, player))
        return following, seat if player == 1 and not self._flip else 1 - seat

    def legal_actions(self, state: _State) -> list[int]:
        position = state[0]
        if position.actions is None:
            mask = np.array(self.game.getValidMoves(copied(position.board), 1))
            if mask.shape != (self.num_actions,):
                raise GameError(
                    f"getValidMoves gave the shape {mask.shape}, not ({self.num_actions},)"
                )
            position.mask, position.actions = mask, mask.nonzero()[0]
        actions: list[int] = position.actions.tolist()
        return actions

    def player(self, state: _State) -> int:
        return state[1]

    def is_terminal(self, state: _State) -> bool:
        return bool(state[0].result != 0)

    def rewards(self, state: _State) -> tuple[float, float]:
        result = np.asarray(state[0].result, float).item()
        return (-result, result) if state[1] else (result, -result)

    def observe(self, state: _State) -> tuple[()]:
        return ()

    def key(self, state: _State) -> int:
        return state[0].number

    def _step(self, board: Any, action: int) -> Any:
        return self.game.getNextState(copied(board), 1, action)

    def _checked_step(self, board: Any, action: int) -> Any:
        """Refuses a random step. The original samples it on every visit; here it is taken once."""
        before = generator_states(self.game)
        step = self._step(board, action)
        if generator_states(self.game) != before:
            describe = self.game.stringRepresentation
            if len({describe(self._step(board, action)[0]) for _ in range(20)}) > 1:
                raise GameError(
                    "getNextState chooses the next board at random. Write the game as a "
                    "pymcts.Game, whose chance_outcomes the search can weigh"
                )
        return step
