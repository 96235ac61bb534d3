import pytest
from compat import general, gomoku

from pymcts.compat.alpha_zero_general import predictor
from pymcts.compat.alphazero_gomoku import batches, native
from pymcts.compat.fingerprints import fingerprint
from pymcts.nn.runtimes.threads import torch_threads


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """On a busy machine, a team of threads takes a hundred times as long over a tiny net."""
    with torch_threads(1):
        yield


@pytest.fixture(autouse=True, scope="package")
def _stand_in_originals():
    """The originals' code is not in this repository, so the tests' own takes its place."""
    board, slap_board = gomoku.Board(), gomoku.SlapBoard()
    rules = fingerprint(*(getattr(board, name) for name in native.RULE_METHODS))
    predict = fingerprint(general.TorchNet(general.TicTacToe()).predict)
    callbacks = {
        fingerprint(gomoku.ArrayNet().policy_value_fn): "policy_value",
        fingerprint(gomoku.TorchNet().policy_value_fn): "policy_value_net",
    }
    assert None not in (rules, predict, *callbacks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "KNOWN_RULES", {rules})
        patch.setitem(native.KNOWN_PLANES, fingerprint(board.current_state), "flipped")
        patch.setitem(native.KNOWN_PLANES, fingerprint(slap_board.current_state), "slap")
        patch.setattr(predictor, "KNOWN_PREDICT", predict)
        patch.setattr(batches, "KNOWN_CALLBACKS", callbacks)
        yield
