"""*_cases.py on the stand-in device, which needs a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(900)
@pytest.mark.slow
@pytest.mark.parametrize("marks", ["not slow", "slow"])  # two halves, for two cores
def test_everything_on_a_strict_device(marks):
    cases = sorted(Path(__file__).parent.glob("*_cases.py"))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", marks, *cases],
        env=os.environ | {"PYMCTS_TEST_DEVICE": "standin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
