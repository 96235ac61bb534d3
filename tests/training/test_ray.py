"""Real Ray, two nodes on this machine: ray_cases.py, run where it can reach nothing else."""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from training.loopback import isolated
from training.tiny import arguments

from pymcts.runs.metrics import read_metrics

RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # At Ray's usual priority, actors starve on a busy machine.
}


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.parametrize("marks", ["not slow", "slow"])  # two halves, for two cores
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


@pytest.mark.slow
def test_the_documented_commands_start_a_cluster_that_needs_its_token(tmp_path):
    """Both machines are this one, and the run is a tiny one. Otherwise they are as written.

    Ray refuses to join a cluster while it is told to keep to loopback, so that one line runs
    without the setting. It then looks for its route to HEAD, which is loopback here.
    """
    pytest.importorskip("ray")
    page = (Path(__file__).parents[2] / "docs" / "ray.md").read_text()
    *start, join, train = re.sub(r" +#.*", "", page.split("```")[1]).strip().splitlines()
    train += " " + shlex.join(arguments("run")[2:])
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost HEAD {socket.gethostname()}\n")
    lines = ["set -e", "mount --bind hosts /etc/hosts", "mount --bind /dev/null /etc/resolv.conf"]
    lines += start
    lines.append(f"env -u RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER {join}")
    lines.append("""python -c 'import ray; ray.init("HEAD:6379"); exit(len(ray.nodes()) != 2)'""")
    lines += [f"HOME=$PWD/stranger {train} 2>refused && exit 1", train]
    script = "\n".join(lines)
    # Every process that Ray starts ends with this namespace of processes.
    words = isolated("unshare", "--pid", "--kill-child", "--mount-proc", "bash", "-c", script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | RAY_SETTINGS | {"HOME": str(tmp_path), "PATH": path}
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path.
        environment["RAY_TMPDIR"] = short
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(read_metrics(tmp_path / "run" / "metrics.csv")) == 1
    assert "token" in (tmp_path / "refused").read_text()
