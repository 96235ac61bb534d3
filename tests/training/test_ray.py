"""Real Ray, two nodes on this machine: ray_cases.py, run where it can reach nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from training.loopback import isolated

RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # At Ray's usual priority, actors starve on a busy machine.
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_a_two_node_cluster(marks, tmp_path):
    pytest.importorskip("ray")
    cases = Path(__file__).with_name("ray_cases.py")
    words = isolated(sys.executable, "-m", "pytest", "-q", "-m", marks, str(cases))
    home = {"HOME": str(tmp_path)}  # Ray leaves its cluster's token there.
    done = subprocess.run(
        words, env=os.environ | RAY_SETTINGS | home, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
