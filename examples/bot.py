"""A function as an opponent: python examples/bot.py

pymcts arena connect4 connect4:100 python:examples/bot.py:choose
"""

import pymcts
from pymcts.arena import Player, play_match

game = pymcts.make_game("connect4")


def wins(state, column):
    after = game.next_state(state, column)
    return game.is_terminal(after) and game.rewards(after)[game.player(state)] > 0


def is_safe(state, column):
    after = game.next_state(state, column)
    return not any(wins(after, reply) for reply in game.legal_actions(after))


def choose(state):
    """Wins if it can, avoids losing at once, and otherwise keeps to the middle."""
    return max(
        game.legal_actions(state),
        key=lambda column: (wins(state, column), is_safe(state, column), -abs(column - 3)),
    )


if __name__ == "__main__":
    print(play_match(game, Player("mine", choose=choose), "uct:100", games=20))
