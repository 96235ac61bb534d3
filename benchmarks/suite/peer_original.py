"""AlphaZero_Gomoku itself, run from a checkout with its own torch net."""

import importlib
import sys
import warnings
from pathlib import Path

from benchmarks.suite.games import SIMULATIONS, Line
from benchmarks.suite.race import Done, Work


def searches(checkout: Path, model, lines: list[Line]) -> Work:
    sys.path.insert(0, str(checkout))
    warnings.filterwarnings("ignore", "Implicit dimension choice")
    game, search, network = map(
        importlib.import_module, ("game", "mcts_alphaZero", "policy_value_net_pytorch")
    )
    net = network.PolicyValueNet(8, 8)
    net.policy_value_net.load_state_dict(model.net.state_dict())
    player = search.MCTSPlayer(net.policy_value_fn, c_puct=5, n_playout=SIMULATIONS)

    def work() -> Done:
        for line in lines:
            board = game.Board(width=8, height=8, n_in_row=5)
            board.init_board()
            for move in line:
                board.do_move(move)
            player.get_action(board, temp=1.0)
        return Done(SIMULATIONS * len(lines), SIMULATIONS * len(lines))  # it asks at endings too

    return work
