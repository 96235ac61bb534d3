"""The stand-in for `open_spiel.python.algorithms.mcts`. It needs the `openspiel` extra."""

from open_spiel.python.algorithms.mcts import Evaluator, RandomRolloutEvaluator, SearchNode

from pymcts.compat.openspiel.bot import MCTSBot

__all__ = ["Evaluator", "MCTSBot", "RandomRolloutEvaluator", "SearchNode"]
