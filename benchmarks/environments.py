"""Trains with the plain command on each task, and scores the result.

    python benchmarks/environments.py [TASK ...] [--seeds 0 1 2] [--minutes M]

An environment is scored in a plain `env.step` loop of its own, over 100 episodes.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import gymnasium

import pymcts
from pymcts.arena import Player, play_match

EPISODES = 100


class Task(NamedTuple):
    game: str
    algorithm: str
    minutes: float
    aim: str


TASKS = {
    "cartpole": Task("gymnasium:CartPole-v1", "alphazero", 2, "475"),
    "lake": Task("gymnasium:FrozenLake-v1", "alphazero", 2, "0.65 to 0.78"),
    "muzero-cartpole": Task("gymnasium:CartPole-v1", "muzero", 5, "475"),
    "muzero-acrobot": Task("gymnasium:Acrobot-v1", "muzero", 10, "-110"),
    "muzero-tictactoe": Task("tictactoe", "muzero", 5, "no loss"),
}


def returns(name: str, player: str, seeds: range) -> list[float]:
    env, totals = gymnasium.make(name), []
    agent = pymcts.Agent(player, env, seed=seeds.start)
    for seed in seeds:
        (observation, info), total, ends = env.reset(seed=seed), 0.0, [False]
        while not any(ends):
            observation, reward, *ends, info = env.step(agent.act(observation, info))
            total += reward
        totals.append(total)
    return totals


def mean_return(name: str, player: str, episodes: int) -> str:
    halves = [range(first, episodes, 2) for first in (0, 1)]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        totals = [
            each for half in pool.map(partial(returns, name, player), halves) for each in half
        ]
    margin = 1.96 * statistics.stdev(totals) / len(totals) ** 0.5
    return f"mean return {statistics.mean(totals):.4g} ± {margin:.2g} in {episodes} episodes"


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
    parser.add_argument("--episodes", type=int, default=EPISODES)
    parser.add_argument("--out", type=Path, default=Path("runs/environments"))
    options = parser.parse_args()
    for name in options.tasks or TASKS:
        task = TASKS[name]
        minutes = options.minutes or task.minutes
        for seed in options.seeds:
            shutil.rmtree(out := options.out / f"{name}-{minutes:g}-{seed}", ignore_errors=True)
            words = ["train", task.game, "--out", out, "--minutes", minutes, "--seed", seed]
            words += ["--set", "algorithm=muzero"] if task.algorithm == "muzero" else []
            command = [sys.executable, "-m", "pymcts", *map(str, words)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            if identifier := task.game.partition(":")[2]:
                score = mean_return(identifier, str(out), options.episodes)
            else:
                score = against_perfect_play(task.game, str(out))
            print(f"{name}, {minutes:g} min, seed {seed}: {score} (aim: {task.aim})", flush=True)


if __name__ == "__main__":
    main()
