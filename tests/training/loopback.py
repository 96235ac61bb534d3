"""Runs commands in a network namespace that holds only loopback.

Ray asks cloud metadata addresses who hosts it whenever a head node starts, so no test starts one
anywhere else.
"""

import shutil
import socket
import subprocess

import pytest


def isolated(*command):
    """The command line that runs `command` there. Skips the test where that cannot be done."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("a loopback-only network namespace needs Linux's unshare and ip")
    for flags in (["--net"], ["--net", "--map-root-user"]):
        prefix = ["unshare", *flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        trial = subprocess.run([*prefix, "true"], capture_output=True, text=True, check=False)
        if trial.returncode == 0:
            return [*prefix, *command]
    pytest.skip(f"cannot make a loopback-only network namespace: {trial.stderr.strip()}")


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]
