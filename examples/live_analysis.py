"""Watch a search until another thread stops it: python examples/live_analysis.py"""

import threading

import pymcts

game = pymcts.make_game("connect4")
mcts = pymcts.MCTS(game, pymcts.load_model("connect4"))

snapshots = mcts.analyse(game.initial_state(), every=0.2)
threading.Timer(1, mcts.stop).start()  # In an application, this would be a button.
for result in snapshots:
    (best,) = mcts.lines(1)
    print(f"{result.stats.simulations:>9,} {best.value:+.2f} {best.actions[:10]}")

print("stopped by", result.stats.stopped_by)
print(mcts.root)
