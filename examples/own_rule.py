"""Try a selection formula of your own: python examples/own_rule.py"""

import numpy as np

import pymcts
from pymcts.arena import Player, play_match


def puct(q, visits, priors):
    """The same choices as pymcts.PUCT(c=1.5, fpu=0)."""
    return q + 1.5 * priors * np.sqrt(1 + visits.sum()) / (1 + visits)


def slower_decay(q, visits, priors):
    """A move's bonus falls with the square root of its visits."""
    return q + priors * np.sqrt(np.log(2 + visits.sum()) / (1 + visits))


if __name__ == "__main__":
    game, net = pymcts.make_game("connect4"), pymcts.load_model("connect4")
    players = [
        Player(formula.__name__, net, pymcts.SearchConfig(50, rule=pymcts.CustomRule(formula)))
        for formula in (slower_decay, puct)
    ]
    print(play_match(game, *players, games=10))
