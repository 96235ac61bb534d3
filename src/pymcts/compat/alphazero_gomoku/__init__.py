"""Stand-ins for the searches of AlphaZero_Gomoku and slap."""

from pymcts.compat.alphazero_gomoku.mcts import MCTS, MCTSPlayer, PureMCTSPlayer
from pymcts.compat.alphazero_gomoku.weights import load_slap_model

__all__ = ["MCTS", "MCTSPlayer", "PureMCTSPlayer", "load_slap_model"]
