import pytest
from compat.general import TicTacToe, TorchNet
from compat.gomoku import ArrayNet, Board, SlapBoard
from compat.gomoku import TorchNet as GomokuTorchNet

from pymcts.compat.alpha_zero_general import predictor
from pymcts.compat.alphazero_gomoku import batches, standard
from pymcts.compat.originals import fingerprint
from pymcts.nn import torch_threads


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """On a busy machine, a team of threads takes a hundred times as long over a tiny net."""
    with torch_threads(1):
        yield


@pytest.fixture(autouse=True, scope="package")
def _stand_in_originals():
    """The originals' code is not in this repository, so the tests' own classes take its place."""
    board = Board()
    rules = fingerprint(*(getattr(board, name) for name in standard.RULE_METHODS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standard, "KNOWN_RULES", {rules})
        patch.setitem(standard.KNOWN_PLANES, fingerprint(board.current_state), "flipped")
        patch.setitem(standard.KNOWN_PLANES, fingerprint(SlapBoard().current_state), "slap")
        for net, route in (ArrayNet, "policy_value"), (GomokuTorchNet, "policy_value_net"):
            patch.setitem(batches.KNOWN_CALLBACKS, fingerprint(net().policy_value_fn), route)
        patch.setattr(predictor, "KNOWN_PREDICTS", {fingerprint(TorchNet(TicTacToe()).predict)})
        yield
