"""Search with a heuristic of your own, in place of a network: python examples/heuristic.py"""

import numpy as np

import pymcts
from pymcts.arena import Player, play_match

game = pymcts.make_game("othello")
CORNERS = [0, 7, 56, 63]


def judge(state):
    """The mover's prospects, from -1 to 1: corners are safe, and having moves is good."""
    cells, seat = game.grid_cells(state), game.player(state)
    own, other = game.grid_spec.pieces[seat], game.grid_spec.pieces[1 - seat]
    corners = sum((cells[corner] == own) - (cells[corner] == other) for corner in CORNERS)
    return np.tanh(0.5 * corners + 0.05 * (len(game.legal_actions(state)) - 8))


def evaluate(states):
    logits = np.zeros((len(states), game.num_actions))
    logits[:, CORNERS] = 2  # Illegal moves are masked by the search.
    return logits, [judge(state) for state in states]


if __name__ == "__main__":
    player = Player("heuristic", pymcts.StateEvaluator(evaluate), pymcts.SearchConfig(50))
    print(play_match(game, player, "uct:50", games=20))
