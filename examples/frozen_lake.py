"""A slippery frozen lake, searched as a graph: python examples/frozen_lake.py

It has 16 cells but no end of paths, so a tree never sees far. With transpositions, every way to a
cell shares one node. The best play wins 82% of its games.
"""

import random

import pymcts

LAKE = "S....H.H...HH..G"  # Four rows, with the start, the holes and the goal.
STEPS = [(0, -1), (1, 0), (0, 1), (-1, 0)]  # Left, down, right and up.


class FrozenLake(pymcts.Game):
    """A state is a cell and, while the ice decides, the direction that was chosen."""

    num_players = 1
    num_actions = len(STEPS)
    value_range = (0, 1)

    def initial_state(self):
        return 0, None

    def player(self, state):
        return 0 if state[1] is None else pymcts.CHANCE

    def legal_actions(self, state):
        return range(4)

    def chance_outcomes(self, state):
        return [((state[1] + turn) % 4, 1 / 3) for turn in (-1, 0, 1)]

    def next_state(self, state, action):
        cell, chosen = state
        if chosen is None:
            return cell, action
        row, column = cell // 4 + STEPS[action][0], cell % 4 + STEPS[action][1]
        return (4 * row + column if 0 <= row < 4 and 0 <= column < 4 else cell), None

    def is_terminal(self, state):
        return LAKE[state[0]] in "HG"

    def rewards(self, state):
        return [float(LAKE[state[0]] == "G")]


def wins(mcts, rng, most_moves=100):
    """Plays one game. Each search goes on from what the last one found."""
    game, result = mcts.game, mcts.search(mcts.game.initial_state(), simulations=10_000)
    for _ in range(most_moves):
        mcts.advance(result.action)
        outcome, _ = rng.choice(game.chance_outcomes(mcts.root.state))
        mcts.advance(outcome)
        if game.is_terminal(mcts.root.state):
            break
        result = mcts.search()
    return game.rewards(mcts.root.state) == [1]


if __name__ == "__main__":
    for transpositions in (False, True):
        config = pymcts.SearchConfig(200, transpositions=transpositions)
        mcts = pymcts.MCTS(FrozenLake(), pymcts.Uniform(), config, seed=0)
        result = mcts.search(mcts.game.initial_state(), simulations=30_000)
        print(
            f"{transpositions=}: {result.stats.nodes} nodes value the start at {result.value:.2f}"
        )
    rng = random.Random(0)
    print(f"won {sum(wins(mcts, rng) for _ in range(20))} of 20 games")
