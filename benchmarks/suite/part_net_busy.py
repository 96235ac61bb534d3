"""The same self-play through ONNX, while another process keeps a core busy."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.suite.measure import Row
from benchmarks.suite.part_net import self_play

SPIN = f"""
import os
while os.getppid() == {os.getpid()}:  # so that it never outlives the suite
    sum(range(10**6))
"""


def measure(checkout: Path) -> Iterator[Row]:
    with subprocess.Popen([sys.executable, "-c", SPIN]) as process:
        try:
            yield self_play(checkout, "onnx", ", beside a busy process")
        finally:
            process.kill()
