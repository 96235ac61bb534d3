"""What travels to a lane in another process or on Ray, and what comes back."""

import functools
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import cloudpickle

from pymcts.errors import Error, GameError
from pymcts.games import Game
from pymcts.games.environment import Environment
from pymcts.games.rules import Rules
from pymcts.nn.runtimes import Runtime
from pymcts.search import SearchConfig
from pymcts.training.lanes.jobs import Job, Lane

_PLAY_HERE = "train locally with workers.processes = 1"


def run_part(packed: "PackedLane", part: Job, evaluators: Sequence[bytes]) -> Any:
    """The far side: returns the part's result, or its Failure."""
    try:
        lane, pairs = _unpacked(packed), zip(evaluators, part.searches, strict=True)
        return part.run(lane, [_evaluator(lane, *pair) for pair in pairs], lambda _: None)
    except Exception as error:
        return Failure.of(error)


@functools.lru_cache(maxsize=3)  # A match's two, and that of overlapped self-play.
def _evaluator(lane: Lane, pickled: bytes, search: SearchConfig) -> Any:
    """Kept for the next part, since it may have cost an export. An accelerator keeps its own."""
    given = cloudpickle.loads(pickled)
    return given if lane.accelerated else lane.evaluator(given, search)


@dataclass(frozen=True)
class PackedLane:
    """A lane on its way to another process, which plays the trainer's very game or refuses."""

    game: bytes
    threads: int
    device: str
    runtime: Runtime | None
    constants: dict[str, dict[str, Any]] = field(compare=False)
    """The game's plain class attributes, by class. The other process imports the classes, and so
    would miss those that were set afterwards."""
    rules: Rules = field(compare=False)

    @classmethod
    def of(cls, lane: Lane) -> Self:
        game, settings = lane.game, (lane.threads, lane.device, lane.runtime)
        constants = {name: _constants(each) for name, each in _classes(game).items()}
        return cls(pack(game, "game"), *settings, constants, Rules.of(game))

    def require_unchanged(self, game: Game) -> None:
        """An environment's copies come from a snapshot, so it cannot change."""
        if not isinstance(game, Environment) and (difference := self.rules.difference(game)):
            raise GameError(
                f"the game has changed since the workers got their copies: {difference}; "
                f"leave it as it is during a run, or {_PLAY_HERE}"
            )


@functools.cache
def _unpacked(packed: PackedLane) -> Lane:
    """Changes the game's classes, so it is for the far side only."""
    game: Game = cloudpickle.loads(packed.game)
    for name, each in _classes(game).items():
        present = _constants(each)
        for attribute, value in packed.constants.get(name, {}).items():
            if attribute not in present or present[attribute] != value:
                setattr(each, attribute, value)
    if difference := packed.rules.difference(game):
        raise GameError(
            f"a worker's copy of the game has other rules: {difference}. A worker imports "
            "your modules afresh, so it sees edits to their files, and misses changes that "
            f"were made to them in memory; keep those on the game itself, or {_PLAY_HERE}"
        )
    return Lane(game, packed.threads, packed.device, packed.runtime)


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
