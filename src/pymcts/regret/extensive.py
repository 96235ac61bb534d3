"""Games with turns, chance and hidden information, enumerated once from their rules."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pymcts._support.arguments import whole
from pymcts.errors import GameError
from pymcts.regret.game import MAX_NODES, Game, distribution, numbers
from pymcts.regret.sequence_form import EMPTY, Floats, Infostate, Seat

_MAX_DEPTH = 1000
_SAMPLE = 1000  # states at each depth
_ESTIMATE_MARGIN = 1.25  # so that an error in the estimate does not refuse a game that fits


@dataclass(frozen=True)
class Decision:
    player: int
    infostate: str
    """All that the player knows, its own earlier knowledge and moves included."""
    moves: Mapping[str, Any]
    """The state after each action, by name."""


@dataclass(frozen=True)
class Chance:
    moves: Mapping[str, Any]
    """The state after each outcome, by name."""
    probabilities: Sequence[float] | None = None
    """In the order of `moves`; by default, uniform."""


@dataclass(frozen=True)
class Terminal:
    payoffs: Sequence[float]


Node: TypeAlias = Decision | Chance | Terminal
Rules: TypeAlias = Callable[[Any], Node]


class ExtensiveGame(Game):
    """The tree that grows from `initial_state`, where `rules(state)` says what happens there."""

    def __init__(self, rules: Rules, initial_state: Any, *, num_players: int = 2) -> None:
        whole("num_players", num_players, 1, 20)
        _refuse_if_estimated_too_large(rules, initial_state)
        seats = [_SeatBuilder() for _ in range(num_players)]
        terminals = _enumerate(rules, initial_state, seats)
        self._histories, chances, sequences, payoffs = zip(*terminals, strict=True)
        self._tabulate(
            [Seat([infostate for infostate, _ in seat.known.values()]) for seat in seats],
            np.array(chances),
            np.array(sequences, np.intp).T,
            numbers("the payoff array", payoffs).T,
        )

    def _history(self, terminal: int) -> list[str]:
        return list(self._histories[terminal])

    def _unflatten(self, seat: Seat, strategy: Floats) -> dict[str, Floats]:
        return dict(zip((each.name for each in seat.infostates), seat.split(strategy), strict=True))


class _SeatBuilder:
    def __init__(self) -> None:
        self.known: dict[str, tuple[Infostate, int]] = {}
        self.size = 0

    def first_sequence(self, infostate: Infostate) -> int:
        if infostate.name not in self.known:
            self.known[infostate.name] = infostate, self.size
            self.size += len(infostate.actions)
        before, first = self.known[infostate.name]
        if before.actions != infostate.actions:
            raise GameError(
                f"infostate {before.name!r} offers both {before.actions} and {infostate.actions}"
            )
        if before.parent != infostate.parent:
            raise GameError(
                f"infostate {before.name!r} forgets what its player knew or did before; "
                "CFR needs perfect recall"
            )
        return first


_Path: TypeAlias = tuple[tuple[str, ...], float, tuple[int, ...], Any]
"""The moves so far, their chance factor, each player's last sequence, and a state or payoffs."""


def _enumerate(rules: Rules, initial_state: Any, seats: list[_SeatBuilder]) -> list[_Path]:
    terminals: list[_Path] = []
    stack: list[_Path] = [((), 1.0, (EMPTY,) * len(seats), initial_state)]
    nodes = 1
    while stack:
        history, chance, last, state = stack.pop()
        node = _expand(rules, state)
        if isinstance(node, Terminal):
            if np.shape(node.payoffs) != (len(seats),):
                raise GameError(f"expected {len(seats)} payoffs, not {node.payoffs!r}")
            terminals.append((history, chance, last, node.payoffs))
            continue
        nodes += len(node.moves)
        if nodes > MAX_NODES or len(history) >= _MAX_DEPTH:
            raise _too_large()
        branches = zip(node.moves.items(), _branches(node, last, seats), strict=True)
        for (name, child), (share, sequences) in reversed(list(branches)):
            stack.append(((*history, str(name)), chance * share, sequences, child))
    return terminals


def _branches(
    node: Decision | Chance, last: tuple[int, ...], seats: list[_SeatBuilder]
) -> list[tuple[float, tuple[int, ...]]]:
    """For each move, its chance factor and everyone's last sequence after it."""
    count = len(node.moves)
    if isinstance(node, Chance):
        if node.probabilities is None:
            return [(1 / count, last)] * count
        return [(p, last) for p in distribution("chance", node.probabilities, count).tolist()]
    player = whole("a decision's player", node.player, 0, len(seats) - 1)
    infostate = Infostate(node.infostate, tuple(map(str, node.moves)), last[player])
    first = seats[player].first_sequence(infostate)
    return [(1.0, (*last[:player], first + move, *last[player + 1 :])) for move in range(count)]


def _expand(rules: Rules, state: Any) -> Node:
    node = rules(state)
    if not isinstance(node, Node):
        raise GameError(f"the rules must return a Decision, Chance or Terminal, not {node!r}")
    if not isinstance(node, Terminal) and not (isinstance(node.moves, Mapping) and node.moves):
        raise GameError(f"moves must be a dict with at least one entry, not {node.moves!r}")
    return node


def _refuse_if_estimated_too_large(rules: Rules, initial_state: Any) -> None:
    """Avoids a long, futile enumeration: a sample of each depth estimates the width of the next.

    Single random descents would miss a tree whose bulk lies below a few of its moves.
    """
    rng = random.Random(0)
    states, width, total = [initial_state], 1.0, 1.0
    for _ in range(_MAX_DEPTH + 1):
        children: list[Any] = []
        weight = width / len(states)  # how many states each of the sample stands for
        for state in states:
            if not isinstance(node := _expand(rules, state), Terminal):
                children += node.moves.values()
            if total + weight * len(children) > MAX_NODES * _ESTIMATE_MARGIN:
                raise _too_large()
        if not children:
            return
        width = weight * len(children)
        total += width
        states = rng.sample(children, min(len(children), _SAMPLE))
    raise _too_large()


def _too_large() -> GameError:
    return GameError(
        f"the game is too large to enumerate: the limits are {MAX_NODES:,} nodes "
        f"and {_MAX_DEPTH:,} moves"
    )
