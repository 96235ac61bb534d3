"""`pbrain-pymcts`: `pymcts engine` under a name that Piskvork talks to through pipes."""

import os
import sys

from pymcts.cli import app


def main() -> int:
    """Piskvork gives a brain no arguments, so its game and player may be in the environment."""
    given = os.environ.get("PYMCTS_BRAIN_GAME") or "gomoku", os.environ.get("PYMCTS_BRAIN_PLAYER")
    words = sys.argv[1:] or [word for word in given if word]
    return app.main(["engine", "--protocol", "gomocup", *words])
