import pytest
from compat.gomoku import Board, SlapBoard

from pymcts.compat.alphazero_gomoku import standard
from pymcts.compat.shortcuts import fingerprint
from pymcts.nn.runtimes.threads import torch_threads


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """On a busy machine, a team of threads takes a hundred times as long over a tiny net."""
    with torch_threads(1):
        yield


@pytest.fixture(autouse=True, scope="package")
def _stand_in_boards():
    """The originals' code is not in this repository, so the tests' own boards take its place."""
    board = Board()
    rules = fingerprint(*(getattr(board, name) for name in standard.RULE_METHODS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standard, "KNOWN_RULES", {rules})
        patch.setitem(standard.KNOWN_PLANES, fingerprint(board.current_state), "flipped")
        patch.setitem(standard.KNOWN_PLANES, fingerprint(SlapBoard().current_state), "slap")
        yield
