"""What local processes and Ray share: what travels each way."""

import functools
import traceback
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import cloudpickle
from torch import nn

from pymcts.errors import Error, GameError
from pymcts.games import Environment, Game, Rules
from pymcts.nn import Runtime
from pymcts.search import SearchConfig
from pymcts.training.workers import PartWorkers, Pending
from pymcts.training.workers.jobs import Advance, Job, WorkerSetup

_PLAY_HERE = "train locally with workers.processes = 1"


class RemoteWorkers(PartWorkers):
    """The trainer's side. Each worker plays with a copy of `setup`."""

    def __init__(self, setup: WorkerSetup, spare: int = 0) -> None:
        super().__init__(spare)
        self._game = setup.game
        game = PackedGame.of(setup.game)
        self._setup = PackedSetup(game, setup.threads, setup.device, setup.runtime)
        self._stored_nets: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()

    def start(self, job: Job, *evaluators: Any) -> Pending:
        stored = [self._stored(evaluator) for evaluator in evaluators]
        sizes = self._start_parts(job, lambda part: self._submit(part, stored))

        def collect(advance: Advance) -> list[Any]:
            self.require_same_game()
            for future in as_completed(sizes):
                self.result(future)
                advance(sizes[future])
            return [future.result() for future in sizes]

        return collect

    def require_same_game(self) -> None:
        if not isinstance(self._game, Environment):  # Its copies come from a snapshot.
            self._setup.game.require_unchanged(self._game)

    def result(self, future: Future[Any]) -> Any:
        """Waits for a part, and raises its error if it had one."""
        if isinstance(result := future.result(), Failure):
            raise result.error()
        return result

    def _stored(self, evaluator: Any) -> Any:
        """A net is pickled and stored only once, however many jobs it plays."""
        if not isinstance(evaluator, nn.Module):
            return self._store(pack(evaluator, "evaluator"))
        if evaluator not in self._stored_nets:
            self._stored_nets[evaluator] = self._store(pack(evaluator, "net"))
        return self._stored_nets[evaluator]

    @abstractmethod
    def _submit(self, part: Job, evaluators: Sequence[Any]) -> Future[Any]:
        """Queues a call of `run_part`."""

    def _store(self, pickled: bytes) -> Any:
        """What to send in place of a pickled evaluator."""
        return pickled


def run_part(packed: "PackedSetup", part: Job, evaluators: Sequence[bytes]) -> Any:
    """The worker's side: returns the part's result, or its Failure."""
    try:
        setup, pairs = _unpacked(packed), zip(evaluators, part.searches, strict=True)
        return part.run(setup, [_evaluator(setup, *pair) for pair in pairs], lambda _: None)
    except Exception as error:
        return Failure.of(error)


@functools.cache
def _unpacked(packed: "PackedSetup") -> WorkerSetup:
    return WorkerSetup(packed.game.unpack(), packed.threads, packed.device, packed.runtime)


@functools.lru_cache(maxsize=3)  # A match's two, and that of overlapped self-play.
def _evaluator(setup: WorkerSetup, pickled: bytes, search: SearchConfig) -> Any:
    """Kept for the next part, since it may have cost an export. An accelerator keeps its own."""
    given = cloudpickle.loads(pickled)
    return given if setup.accelerated else setup.evaluator(given, search)


@dataclass(frozen=True)
class PackedGame:
    """The trainer's game on its way to a worker, which plays that very game or refuses."""

    pickled: bytes
    constants: dict[str, dict[str, Any]] = field(compare=False)
    """The plain class attributes, by class. A worker imports the classes, and so would miss those
    that were set afterwards."""
    rules: Rules = field(compare=False)

    @classmethod
    def of(cls, game: Game) -> Self:
        constants = {name: _constants(each) for name, each in _classes(game).items()}
        return cls(pack(game, "game"), constants, Rules.of(game))

    def unpack(self) -> Game:
        """Changes the game's classes, so it is for a worker's process only."""
        game: Game = cloudpickle.loads(self.pickled)
        for name, each in _classes(game).items():
            present = _constants(each)
            for attribute, value in self.constants.get(name, {}).items():
                if attribute not in present or present[attribute] != value:
                    setattr(each, attribute, value)
        if difference := self.rules.difference(game):
            raise GameError(
                f"a worker's copy of the game has other rules: {difference}. A worker imports "
                "your modules afresh, so it sees edits to their files, and misses changes that "
                f"were made to them in memory; keep those on the game itself, or {_PLAY_HERE}"
            )
        return game

    def require_unchanged(self, game: Game) -> None:
        if difference := self.rules.difference(game):
            raise GameError(
                f"the game has changed since the workers got their copies: {difference}; "
                f"leave it as it is during a run, or {_PLAY_HERE}"
            )


class PackedSetup(NamedTuple):
    game: PackedGame
    threads: int
    device: str
    runtime: Runtime | None


@dataclass(frozen=True)
class Failure:
    """An exception on its way back from a worker, which pickling would strip of its traceback."""

    pickled: bytes
    summary: str
    trace: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        pickled = b""
        with suppress(Exception):
            pickled = cloudpickle.dumps(error)
        trace = "".join(traceback.format_exception(error)).rstrip()
        return cls(pickled, f"{type(error).__name__}: {error}", trace)

    def error(self) -> Exception:
        """The exception itself if it can be rebuilt here, else a RuntimeError that quotes it."""
        error: Exception = RuntimeError(self.summary)
        with suppress(Exception):
            error = cloudpickle.loads(self.pickled)
        if not isinstance(error, Error):  # Those name their cause.
            error.add_note(f"\nRaised in a worker. {self.trace}")
        return error


def pack(thing: Any, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise TypeError(
            f"the {what} cannot be sent to other processes ({error}); "
            f"make it picklable, or {_PLAY_HERE}"
        ) from error


def _classes(game: Game) -> dict[str, type]:
    return {f"{each.__module__}.{each.__qualname__}": each for each in type(game).__mro__}


def _constants(owner: type) -> dict[str, Any]:
    attributes = vars(owner).items()
    return {name: value for name, value in attributes if name[:2] != "__" and _is_plain(value)}


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
