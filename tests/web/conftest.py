import subprocess
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture
def served():
    """Starts `pymcts serve` with some arguments, and returns the page's address."""
    with ExitStack() as stack:

        def start(*words):
            command = [sys.executable, "-m", "pymcts", "serve", *map(str, words), "--port", "0"]
            server = subprocess.Popen([*command, "--threads=1"], stdout=subprocess.PIPE, text=True)
            stack.enter_context(server)
            stack.callback(server.kill)
            return server.stdout.readline().removeprefix("Open ").strip()

        yield start
