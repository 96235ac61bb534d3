"""The batch audit, modelled on ELF's: it checks that each leaf gets the reply to its own input."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.errors import AuditError
from pymcts.games import Game
from pymcts.games.environment import is_truncated
from pymcts.games.game import State
from pymcts.search.evaluators import Observations
from pymcts.search.results import Episode


class Event(NamedTuple):
    """One line of the engine's log; see src/cpp/engine/task.h."""

    kind: str
    slot: int
    game: int
    ply: int
    leaf: int
    row: int
    value: float
    action: int


@dataclass
class _GameLog:
    """What is known of one game. It is dropped when the game ends."""

    moves: list[int] = field(default_factory=list)
    leaves: int = 0
    pending: dict[int, float | None] = field(default_factory=dict)
    """For each pending leaf, the value given for its row; None until then."""


class BatchAudit:
    """Compares the engine's log with the batches, the replies and the episodes."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._logs: dict[int, _GameLog] = {}  # by game
        self._games: dict[int, int] = {}  # the latest in each slot
        self._asked: list[Event] = []  # in the batch that is out

    def taken(self, events: "Iterable[_core.Event]", observations: Observations | None) -> None:
        self._asked = []
        handlers = {"asked": self._ask, "answered": self._answer, "moved": self._move}
        for event in map(Event._make, events):
            handlers[event.kind](event, self._log_of(event))
        checksums = [] if observations is None else _checksums(observations)
        for event in self._asked:
            if not 0 <= event.row < len(checksums) or checksums[event.row] != event.value:
                _fail(
                    event, f"leaf {event.leaf} is given row {event.row}, which is not its position"
                )
        if unasked := set(range(len(checksums))) - {event.row for event in self._asked}:
            raise AuditError(f"no leaf asked for row {min(unasked)} of a batch")

    def given(self, logits: NDArray[np.float32], values: NDArray[np.float32]) -> None:
        movers = values.reshape(len(values), -1)[:, 0].tolist()
        for event in self._asked:
            self._logs[event.game].pending[event.leaf] = movers[event.row]

    def finished(self, episode: Episode, start: State) -> None:
        log = self._logs.pop(episode.id, _GameLog())
        if log.pending:
            raise AuditError(f"game {episode.id} ended, and leaf {min(log.pending)} was lost")
        if episode.actions != log.moves:
            raise AuditError(
                f"game {episode.id} records the moves {episode.actions}, but played {log.moves}"
            )
        self._replay(episode, start)

    def _log_of(self, event: Event) -> _GameLog:
        if event.game not in self._logs:
            if event.ply != 0:
                _fail(event, "the plies do not restart with the episode")
            self._logs[event.game], self._games[event.slot] = _GameLog(), event.game
        if self._games.get(event.slot) != event.game:
            _fail(event, "the slot belongs to another game")
        log = self._logs[event.game]
        if event.ply != len(log.moves):
            _fail(event, f"the plies are not consecutive, since ply {len(log.moves)} is due")
        return log

    def _ask(self, event: Event, log: _GameLog) -> None:
        if event.leaf < log.leaves:
            _fail(event, f"leaf {event.leaf} is asked twice")
        if event.leaf > log.leaves:
            _fail(event, f"leaf {log.leaves} was lost before it reached a batch")
        log.leaves += 1
        log.pending[event.leaf] = None
        self._asked.append(event)

    def _answer(self, event: Event, log: _GameLog) -> None:
        given = log.pending.pop(event.leaf, None)
        if given is None:
            _fail(event, f"leaf {event.leaf} got a reply that it was not waiting for")
        if event.value != given:
            _fail(event, f"leaf {event.leaf} got another's reply: {event.value}, not {given}")

    def _move(self, event: Event, log: _GameLog) -> None:
        if log.pending:
            _fail(event, f"a move was played, and leaf {min(log.pending)} was lost")
        log.moves.append(event.action)

    def _replay(self, episode: Episode, state: State) -> None:
        """The engine wrote both the log and the episode, so the game itself checks them too."""
        game = self._game
        samples = dict(zip(episode.plies.tolist(), episode.observations, strict=True))
        for ply, action in enumerate(episode.actions):
            if ply in samples and not np.array_equal(
                samples[ply], np.asarray(game.observe(state), np.float32)
            ):
                raise AuditError(
                    f"game {episode.id}, ply {ply}: the moves do not lead to the sample"
                )
            state = game.next_state(state, action)
        if bool(game.is_terminal(state) and not is_truncated(game, state)) == episode.truncated:
            raise AuditError(f"game {episode.id}: the moves do not lead to the recorded end")


def _checksums(observations: Observations) -> list[int]:
    """As `checksum` in src/cpp/engine/filling.cpp, for each row."""
    words = observations.reshape(len(observations), -1).view(np.uint32).astype(np.uint64)
    weights = 2 * np.arange(words.shape[1], dtype=np.uint64) + 1
    checksums: list[int] = (words @ weights**2 % 2**53).tolist()
    return checksums


def _fail(event: Event, problem: str) -> NoReturn:
    raise AuditError(f"slot {event.slot}, game {event.game}, ply {event.ply}: {problem}")
