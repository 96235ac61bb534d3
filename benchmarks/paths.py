"""Times each feature through each interface, on a small and a large input that nothing is tuned on.

    python benchmarks/paths.py [FEATURE ...]

Each path runs at its usual size, and at ten times that. The difference gives the cost of one more
unit of work, which should be alike through every interface. A command's time includes its start.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

import pymcts
from pymcts import regret, tsp
from pymcts.arena import load_matches, play_match

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
BOARDS = "gomoku:size=7,connect=4", "gomoku:size=19"
GO = "go:size=6", "go:size=13"
CHESS = "chess:fen=8/5k2/8/8/8/8/2RP4/4K3 w - - 0 1", "chess:chess960=99"
IN_PYTHON = f"{EXAMPLES}/nim.py:Nim", "openspiel:clobber"
CARDS = "openspiel:bargaining", "openspiel:euchre"
ENVIRONMENTS = "gymnasium:FrozenLake-v1:map_name=8x8", "gymnasium:MountainCarContinuous-v0"
SHOPS = tuple(f"{EXAMPLES}/flow_shop.cpp:jobs={jobs}" for jobs in (8, 50))
PYMCTS = sys.executable, "-m", "pymcts"


def command(*words: object, typed: str = "") -> None:
    line = [*PYMCTS, *map(str, words)]
    subprocess.run(line, input=typed, text=True, check=True, capture_output=True)


@cache
def model(name: str) -> str:
    """The file of an untrained net for that game."""
    path = f"{abs(hash(name))}.safetensors"
    pymcts.nn.save_model(pymcts.nn.make_model(pymcts.make_game(name)), path)
    return path


def new_folder() -> str:
    return tempfile.mkdtemp(dir=".")


def search(name: str, count: int) -> None:
    game, net = pymcts.make_game(name), pymcts.load_model(model(name))
    pymcts.MCTS(game, net, seed=0).search(game.initial_state(), simulations=count)


def analyse(name: str, count: int) -> None:
    command("analyse", name, f"{model(name)}:{count}")


def play(name: str, count: int) -> None:
    command("play", name, f"{model(name)}:{count}", "--seat", 1, typed="quit\n")


def engine(protocol: str, asking: str, name: str, count: int) -> None:
    """`asking` is the text that asks for a move."""
    line = [*PYMCTS, "engine", name, f"{model(name)}:{count}", "--protocol", protocol]
    size = pymcts.make_game(name).grid_spec.rows
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, **pipes) as program:
        print(asking.format(size=size, count=count), file=program.stdin, flush=True)
        moved = {"gtp": "= ", "uci": "bestmove", "gomocup": tuple("0123456789")}[protocol]
        next(reply for reply in program.stdout if reply.startswith(moved))
        program.stdin.close()


def page(name: str, count: int) -> None:
    line = [*PYMCTS, "serve", name, model(name), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            body = json.dumps({"moves": [], "purpose": "move", "simulations": count})
            request = Request(
                f"{url}api/search", body.encode(), {"content-type": "application/json"}
            )
            build_opener(ProxyHandler({})).open(request).read()
        finally:
            server.terminate()


def self_play(name: str, count: int) -> None:
    game, net = pymcts.make_game(name), pymcts.load_model(model(name))
    pymcts.self_play(game, net, pymcts.SearchConfig(8), games=count, seed=0)


def stepper(name: str, count: int) -> None:
    game = pymcts.make_game(name)
    evaluator = pymcts.nn.NativeEvaluator(pymcts.load_model(model(name)), game)
    steps = pymcts.Stepper.self_play(game, pymcts.SearchConfig(8), games=count, seed=0)
    with evaluator.using(os.cpu_count()):
        while (observations := steps.take()) is not None:
            steps.give(*evaluator(observations))
    steps.results()


def train(name: str, count: int) -> None:
    pymcts.train(name, new_folder(), iterations=1, settings={"self_play.games": count})


def train_command(name: str, count: int) -> None:
    games = f"self_play.games={count}"
    command("train", name, "--out", new_folder(), "--iterations", 1, "--set", games)


def match(name: str, count: int) -> None:
    play_match(pymcts.make_game(name), "uct:20", "random", games=count, seed=0)


def arena(name: str, count: int) -> None:
    command("arena", name, "uct:20", "random", "--games", count, "--save", "games.json")
    load_matches("games.json")


def evaluate(name: str, count: int) -> None:
    command("evaluate", name, f"{model(name)}:4", "--games", count, "--max-moves", 100)


def check(name: str, count: int) -> None:
    pymcts.check_game(pymcts.make_game(name), games=count)


def solve(name: str, count: int) -> None:
    pymcts.solve(pymcts.make_game(name), simulations=count, seed=0)


def problem(dimensions: int, count: int) -> None:
    rng = np.random.default_rng(0)

    def expand(states: list[np.ndarray]) -> list[tuple[np.ndarray, float]]:
        children = [state + rng.normal(size=dimensions) for state in states]
        return [(child, -abs(child - 9).sum()) for child in children]

    pymcts.solve(pymcts.Problem(np.zeros(dimensions), expand), simulations=count, seed=0)


def cities(size: int) -> np.ndarray:
    return np.random.default_rng(size + 1).random((size, 2))


def tour_command(size: int, count: int) -> None:
    np.savetxt("cities.csv", cities(size), delimiter=",", header="x,y")
    command("tsp", "solve", "cities.csv", "--simulations", count)


class Feature(NamedTuple):
    inputs: tuple[Any, ...]
    """Small, and then large."""
    usual: int
    unit: str
    interfaces: dict[str, Callable[[Any, int], object]]


SEARCHES = {"Python": search, "analyse": analyse, "play": play, "the page": page}
GTP = partial(engine, "gtp", "genmove b")
UCI = partial(engine, "uci", "go nodes {count}")
GOMOCUP = partial(engine, "gomocup", "START {size}\nINFO timeout_turn 900000\nBEGIN")
SELF_PLAY = {"self_play": self_play, "Stepper": stepper, "train()": train, "train": train_command}
MATCHES = {"Python": match, "arena": arena}
FEATURES = {
    "search": Feature(BOARDS, 1000, "simulation", SEARCHES | {"Gomocup": GOMOCUP}),
    "go": Feature(GO, 1000, "simulation", {"Python": search, "GTP": GTP}),
    "chess": Feature(CHESS, 1000, "simulation", {"Python": search, "UCI": UCI, "the page": page}),
    "self-play": Feature(GO, 4, "game", SELF_PLAY),
    "python-games": Feature(IN_PYTHON, 30, "game", SELF_PLAY | MATCHES),
    "cards": Feature(CARDS, 16, "game", {"self_play": self_play, "train()": train} | MATCHES),
    "matches": Feature(BOARDS, 100, "game", MATCHES),
    "environments": Feature(ENVIRONMENTS, 2, "game", {"train()": train, "evaluate": evaluate}),
    "check": Feature(
        GO, 2, "game", {"Python": check, "check": lambda x, n: command("check", x, "--games", n)}
    ),
    "solve": Feature(
        SHOPS,
        20_000,
        "simulation",
        {"Python": solve, "solve": lambda x, n: command("solve", x, "--simulations", n)},
    ),
    "problem": Feature((2, 1000), 1000, "child", {"Python": problem}),
    "tsp": Feature(
        (15, 120),
        3000,
        "simulation",
        {"Python": lambda x, n: tsp.solve(cities(x), simulations=n), "tsp solve": tour_command},
    ),
    "regret": Feature(
        ("bar-crowding", "openspiel:kuhn_poker(players=3)"),
        1000,
        "iteration",
        {
            "Python": lambda x, n: regret.solve(regret.make_game(x), iterations=n),
            "regret": lambda x, n: command("regret", x, "--iterations", n),
        },
    ),
}


def seconds(work: Callable[[Any, int], object], given: Any, count: int) -> float:
    began = time.perf_counter()
    work(given, count)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    names = parser.parse_args().features or FEATURES
    print("| Feature | Input | Through | Usual, s | Ten times, s | Each further unit |")
    print("|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in names:
            inputs, usual, unit, interfaces = FEATURES[name]
            for size, given in zip(("small", "large"), inputs, strict=True):
                for interface, work in interfaces.items():
                    work(given, 2)  # so that neither time includes a first import or compiling
                    first, second = (seconds(work, given, n) for n in (usual, 10 * usual))
                    each = f"{(second - first) / (9 * usual) * 1e6:,.1f} µs / {unit}"
                    row = f"{name} | {size} | {interface} | {first:.2f} | {second:.2f} | {each}"
                    print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
