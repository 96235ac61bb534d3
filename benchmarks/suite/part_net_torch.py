"""The same self-play through torch, which needs no extra."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.suite.measure import Row
from benchmarks.suite.part_net import self_play


def measure(checkout: Path) -> Iterator[Row]:
    yield self_play(checkout, "torch")
