"""What local processes and Ray share: jobs cut into parts, and what travels each way."""

import functools
import pickle
import traceback
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
from torch import nn

from pymcts.errors import Error
from pymcts.games import Game
from pymcts.nn import Runtime
from pymcts.search import SearchConfig
from pymcts.training.workers.base import Pending, Workers
from pymcts.training.workers.jobs import Advance, Bench, Job
from pymcts.training.workers.packed_game import PackedGame, pack

MOST_IDS = 256  # In one part: enough to fill batches, and little to play again after a crash.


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


class RemoteWorkers(Workers):
    def __init__(self, game: Game) -> None:
        self._game = game
        self._packed = PackedGame.of(game)
        self._parcels: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()

    @abstractmethod
    def _slots(self) -> int:
        """How many parts can run at once."""

    @abstractmethod
    def _submit(self, part: Job, parcels: Sequence[Any]) -> Future[Any]:
        """Queues a call of `run_packed`."""

    def _store(self, content: bytes) -> Any:
        """What to send in place of an evaluator's bytes."""
        return content

    def _result(self, future: Future[Any]) -> Any:
        result = future.result()
        if isinstance(result, Failure):
            raise result.error()
        return result

    def start(self, job: Job, *evaluators: Any) -> Pending:
        self._packed.require_unchanged(self._game)
        parcels = [self._parcel(evaluator) for evaluator in evaluators]
        futures = {
            self._submit(replace(job, ids=ids), parcels): len(ids)
            for ids in split(job.ids, self._slots())
        }

        def collect(advance: Advance) -> list[Any]:
            for future in as_completed(futures):
                self._result(future)
                advance(futures[future])
            return [future.result() for future in futures]

        return collect

    def _parcel(self, evaluator: Any) -> Any:
        if not isinstance(evaluator, nn.Module):
            return self._store(pack(evaluator, "evaluator"))
        if evaluator not in self._parcels:
            self._parcels[evaluator] = self._store(pack(evaluator, "net"))
        return self._parcels[evaluator]


def split(ids: range, slots: int) -> list[range]:
    """Nearly equal parts, the same number for every slot."""
    parts = min(slots * -(-len(ids) // (slots * MOST_IDS)), len(ids))
    ends = [len(ids) * part // parts for part in range(parts + 1)]
    return [ids[start:stop] for start, stop in pairwise(ends)]


@dataclass(frozen=True)
class PackedBench:
    game: bytes
    """A pickled `PackedGame`."""
    threads: int
    device: str
    runtime: Runtime


def run_packed(bench: PackedBench, part: Job, parcels: Sequence[bytes]) -> Any:
    """In a worker: the part's result, or its Failure."""
    try:
        return run_part(_unpacked(bench), part, parcels)
    except Exception as error:  # from making the game
        return Failure.of(error)


@functools.cache
def _unpacked(bench: PackedBench) -> Bench:
    return Bench(pickle.loads(bench.game).unpack(), bench.threads, bench.device, bench.runtime)


def run_part(bench: Bench, part: Job, parcels: Sequence[bytes]) -> Any:
    try:
        pairs = zip(parcels, part.searches, strict=True)
        return part.run(bench, [_evaluator(bench, *pair) for pair in pairs], lambda _: None)
    except Exception as error:
        return Failure.of(error)


@functools.lru_cache(maxsize=3)  # A match's two, and that of overlapped self-play.
def _evaluator(bench: Bench, parcel: bytes, search: SearchConfig) -> Any:
    """Kept for the next part, since it may have cost an export or a graph capture."""
    return bench.evaluator(cloudpickle.loads(parcel), search)
