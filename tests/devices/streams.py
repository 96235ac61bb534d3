"""The stand-in's streams, events and graphs, with the interface and the rules of torch.cuda's.

All work really runs at once. But each stream counts its operations, and memory remembers who last
used it, so that a use which nothing orders after the last one raises, where a card would race.
"""

import threading
from collections import defaultdict
from contextlib import contextmanager
from itertools import cycle
from weakref import WeakKeyDictionary

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_local = threading.local()
_lock = threading.RLock()
_finished = {}  # by stream: the count of its operations that some thread has waited for
_uses = WeakKeyDictionary()  # by storage: the (stream, count) that wrote it, and those that read it
_captures = {}  # by stream


class Stream:
    def __init__(self):
        self.after = {self: 0}
        """The count of each stream's operations that come before this one's next."""
        self.arrivals = []  # copies to the CPU that nobody has waited for

    def __enter__(self):
        if self in getattr(_local, "stack", []):
            raise AssertionError("in torch 2.10, a stream's block cannot be nested in its own")
        _local.stack = [*getattr(_local, "stack", []), self]

    def __exit__(self, *exception):
        _local.stack = _local.stack[:-1]

    def wait_stream(self, other):
        with _lock:
            _raise_to(self.after, other.after)

    def synchronize(self):
        with _lock:
            _raise_to(_finished, self.after)
            while self.arrivals:
                destination, numbers = self.arrivals.pop(0)
                with torch.inference_mode():
                    destination.copy_(numbers)

    def note(self, operator, read, written):
        """Orders one operation. Raises if it could race with another stream's."""
        with _lock:
            self.after[self] += 1
            for tensors, writes in (read, False), (written, True):
                for storage in (each.untyped_storage() for each in tensors):
                    writer, readers = _uses.setdefault(storage, ({}, {}))
                    for stream, count in [*writer.items(), *(readers.items() if writes else ())]:
                        if count > max(self.after.get(stream, 0), _finished.get(stream, 0)):
                            raise AssertionError(f"{operator} races with another stream")
                    if writes:
                        writer.clear()
                        readers.clear()
                    (writer if writes else readers)[self] = self.after[self]


def _raise_to(counts, others):
    for stream, count in list(others.items()):
        counts[stream] = max(counts.get(stream, 0), count)


DEFAULT = Stream()
_pools = defaultdict(lambda: cycle([Stream() for _ in range(32)]))


def new_stream(device, priority=0):
    return next(_pools[priority])


@contextmanager
def using(stream):
    _local.stack = [*getattr(_local, "stack", []), stream]
    try:
        yield
    finally:
        _local.stack = _local.stack[:-1]


def current_stream(device=None):
    return (getattr(_local, "stack", None) or [DEFAULT])[-1]


def current_graph():
    return _captures.get(current_stream())


class Graph:
    """Holds operations, with the very tensors that they read and wrote at the capture."""

    def __init__(self, on_launch):
        self._on_launch = on_launch
        self._operations = []
        self._before = {}  # the bytes of each storage, as the capture first met it

    def save(self, tensors):
        for storage in (each.untyped_storage() for each in tensors):
            if storage not in self._before:
                self._before[storage] = storage.clone()

    def add(self, run, arguments, results, read, written):
        self._operations.append((run, arguments, results, read, written))

    @contextmanager
    def capturing(self, stream):
        """A capture runs nothing, so all that its operations did is undone."""
        if _captures:
            raise AssertionError("two captures at once would spoil the device's generator")
        generator = torch.get_rng_state()
        _captures[stream] = self
        try:
            with using(stream):
                yield
        finally:
            del _captures[stream]
            for storage, content in self._before.items():
                storage.copy_(content)
            self._before = {}
            tags = (getattr(each[0], "tags", ()) for each in self._operations)
            if any(torch.Tag.nondeterministic_seeded in each for each in tags):
                torch.set_rng_state(generator)

    def replay(self):
        if _captures:
            raise AssertionError("a replay during a capture fails on the device's generator")
        self._on_launch()
        with torch.inference_mode():
            for run, (args, kwargs), results, read, written in self._operations:
                current_stream().note(run, read, written)
                made = run(*args, **kwargs)
                for old, new in zip(tree_leaves(results), tree_leaves(made), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def frozen(tensors, on_device):
    """A graph fixes each tensor's shape, and any number that came from the CPU."""
    ours = set(map(id, on_device))
    return tree_map_only(
        torch.Tensor, lambda x: x.detach() if id(x) in ours else x.clone(), tensors
    )
