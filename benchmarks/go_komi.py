"""The bundled `go9` under another komi: with its values corrected, against the net as it is."""

import argparse
import time

import pymcts
from pymcts.arena import Player, make_player, play_match


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--komi", type=float, default=6.5)
    parser.add_argument("--simulations", type=int, default=50)
    parser.add_argument("--games", type=int, default=100)
    options = parser.parse_args()
    name = f"go:size=9,komi={options.komi}"
    game = pymcts.make_game(name)
    corrected = make_player(f"go9:{options.simulations}", game)
    model = pymcts.load_model("go9")
    # A model that claims to have been trained with this komi is not corrected.
    model.spec = model.spec.model_copy(update={"game": name})
    plain = Player("the net as it is", model, corrected.config)
    for player in (corrected, plain):
        mcts = pymcts.MCTS(game, player.evaluator, threads=1, seed=0)
        began = time.process_time()
        mcts.search(game.initial_state(), simulations=2000)
        print(f"{player.name}: {2000 / (time.process_time() - began):,.0f} simulations a second")
    match = play_match(game, corrected, plain, games=options.games, threads=1)
    print(match, "score from {:.0%} to {:.0%}".format(*match.score_interval))


if __name__ == "__main__":
    main()
