"""Trains with the plain command on each task, and scores the result.

python benchmarks/environments.py [TASK ...] [--seeds 0 1 2] [--minutes M]
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pymcts
from pymcts.arena import Player, play_match

EPISODES = 100


class Task(NamedTuple):
    game: str
    algorithm: str | None
    """None leaves the choice to `train`."""
    minutes: float
    aim: str


TASKS = {
    "cartpole": Task("gymnasium:CartPole-v1", None, 2, "475"),
    "lake": Task("gymnasium:FrozenLake-v1", None, 2, "0.65 to 0.78"),
    "acrobot": Task("gymnasium:Acrobot-v1", None, 2, "-110"),
    "taxi": Task("gymnasium:Taxi-v4", None, 0.5, "7"),
    "cliff": Task("gymnasium:CliffWalking-v1", None, 2, "-17"),
    "pendulum": Task("gymnasium:Pendulum-v1", None, 3, "-200"),
    "car": Task("gymnasium:MountainCar-v0", None, 2, "-110"),
    "lander": Task("gymnasium:LunarLander-v3", None, 10, "200"),  # needs gymnasium[box2d]
    "muzero-cartpole": Task("gymnasium:CartPole-v1", "muzero", 5, "475"),
    "muzero-acrobot": Task("gymnasium:Acrobot-v1", "muzero", 10, "-110"),
    "muzero-tictactoe": Task("tictactoe", "muzero", 5, "no loss"),
}


def pymcts_command(*words: object) -> str:
    command = [sys.executable, "-m", "pymcts", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def mean_return(name: str, player: str) -> str:
    found = json.loads(pymcts_command("evaluate", name, player, "--games", EPISODES, "--json"))
    return "mean return {:.4g} ({:.4g} to {:.4g})".format(found["mean_return"], *found["interval"])


def against_perfect_play(name: str, player: str) -> str:
    """The opponent draws at random among its best moves."""
    game, rng = pymcts.make_game(name), random.Random(0)

    @cache
    def value(state) -> float:
        """For seat 0."""
        if game.is_terminal(state):
            return game.rewards(state)[0]
        best = min if game.player(state) else max
        return best(value(game.next_state(state, each)) for each in game.legal_actions(state))

    def choose(state) -> int:
        actions = game.legal_actions(state)
        return rng.choice([a for a in actions if value(game.next_state(state, a)) == value(state)])

    match = play_match(game, player, Player("perfect", choose=choose), games=200)
    return f"lost {match.losses} of {match.games} games, {match.distinct_games} of them distinct"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, help="in place of each task's own")
    parser.add_argument("--out", type=Path, default=Path("runs/environments"))
    options = parser.parse_args()
    for name in options.tasks or TASKS:
        task = TASKS[name]
        minutes = options.minutes or task.minutes
        for seed in options.seeds:
            shutil.rmtree(out := options.out / f"{name}-{minutes:g}-{seed}", ignore_errors=True)
            words = ["train", task.game, "--out", out, "--minutes", minutes, "--seed", seed]
            words += ["--set", f"algorithm={task.algorithm}"] if task.algorithm else []
            pymcts_command(*words)
            scoring = against_perfect_play if task.game == "tictactoe" else mean_return
            score = scoring(task.game, str(out))
            print(f"{name}, {minutes:g} min, seed {seed}: {score} (aim: {task.aim})", flush=True)


if __name__ == "__main__":
    main()
