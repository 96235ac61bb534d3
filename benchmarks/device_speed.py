"""Simulations a second in self-play alone, through the trainer's lanes.

    python benchmarks/device_speed.py connect4 --device cuda

An untrained 6x128 net plays with Gumbel at 32 simulations. The lanes, games and batches are those
that `pymcts train` would choose on that device. device_speed_mctx.py is the peer's side.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from own_net import OwnNet
from workloads import evaluations_of, simulations_of

import pymcts
from pymcts._support.settings import Table, parse_assignments
from pymcts.games import Game
from pymcts.games.registry import describe_game
from pymcts.nn.devices import CPU, choose_device
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.runs.run import RunFolder
from pymcts.search.settings import available_cores
from pymcts.training.algorithms import ALGORITHMS
from pymcts.training.config import TrainConfig
from pymcts.training.lanes import open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.lanes.pool import Lanes, Pending, Pool
from pymcts.training.launch import DEFAULT_MINUTES, new_learner
from pymcts.training.learner import Learner
from pymcts.training.resolving import resolve_config

WORK = {
    "net.blocks": 6,
    "net.channels": 128,
    "search.simulations": 32,
    "search.rule": {"name": "gumbel", "considered": 16},  # as mctx does by default
}
OWN_NET_ITERATIONS = 8  # That call plays as many games as so many of the trainer's iterations.


def plain_config(game: Game, *changes: Table) -> TrainConfig:
    with tempfile.TemporaryDirectory() as empty:
        folder, name = RunFolder(Path(empty)), describe_game(game)
        return resolve_config(game, name, folder, None, *changes, minutes=DEFAULT_MINUTES)


def iterations(
    lanes: Lanes, machine: Lane, learner: Learner, config: TrainConfig
) -> Iterator[Counter[str]]:
    """The totals of each iteration. As in training, each gets a new copy of the weights."""
    device, sizes = learner.device if machine.accelerated else CPU, config.self_play
    targets = learner.algorithm.targets(config)
    lanes.prepare(learner.snapshot(device), config.search, sizes.batch_size)
    in_flight: deque[Pending] = deque()
    for first in itertools.count(0, sizes.games):
        ids = range(first, first + sizes.games)
        job = SelfPlayJob(ids, config.seed, config.search, config.play, sizes.batch_size, targets)
        in_flight.append(lanes.start(job, learner.snapshot(device)))
        if len(in_flight) > config.workers.overlap:
            yield in_flight.popleft()(lambda _: None).totals


def rates(played: Iterator[Counter[str]], at_once: int, seconds: float) -> dict[str, float]:
    """Iterations that run at once tend to end together, so only whole rounds of them are timed.

    The first round is the warm-up.
    """

    def play_round() -> Counter[str]:
        return sum(itertools.islice(played, at_once), Counter())

    play_round()
    began, totals = time.perf_counter(), play_round()
    while (elapsed := time.perf_counter() - began) < seconds:
        totals += play_round()
    return {name: totals[name] / elapsed for name in ("simulations", "evaluations", "games")}


def own_net_rates(game: Game, config: TrainConfig, device: str, seconds: float) -> dict[str, float]:
    """Of the plain call, with all that it does to set itself up. The first call is the warm-up."""
    net = OwnNet(game, config.net.blocks, config.net.channels).to(device)
    search, games = config.search, OWN_NET_ITERATIONS * config.self_play.games

    def calls() -> Iterator[Counter[str]]:
        while True:
            usual = pymcts.SearchConfig(search.simulations, rule=search.rule)
            episodes = pymcts.self_play(game, net, usual, games=games)
            totals = simulations_of(episodes), evaluations_of(episodes), games
            yield Counter(dict(zip(("simulations", "evaluations", "games"), totals, strict=True)))

    return rates(calls(), 1, seconds)


def report(config: TrainConfig, rate: dict[str, float], as_json: bool) -> None:
    print(", ".join(f"{figure:,.0f} {name}/s" for name, figure in rate.items()))
    if as_json:
        net, simulations = config.net, config.search.simulations
        work = {"blocks": net.blocks, "channels": net.channels, "simulations": simulations}
        print(json.dumps({"work": work, "rate": rate["simulations"]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game")
    parser.add_argument("--device", help="by default, the first accelerator")
    parser.add_argument("--seconds", type=float, default=8, help="the least that is timed")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--own-net", action="store_true", help="time self_play on a user's net")
    parser.add_argument("--json", action="store_true", help="end with the figures as JSON")
    options = parser.parse_args()

    game, device = pymcts.make_game(options.game), str(choose_device(options.device))
    config = plain_config(game, WORK, parse_assignments(options.set), {"device": device})
    machine = Lane(game, config.threads or available_cores(), device, config.runtime)
    algorithm = ALGORITHMS[config.algorithm](config, None, None)
    learner, _ = new_learner(machine, algorithm)
    if options.own_net:
        report(config, own_net_rates(game, config, device, options.seconds), options.json)
        return
    runtime = machine.choice_for(learner.model).runtime
    lanes = open_lanes(machine, config.workers, algorithm.has_latent_states)
    count, at_once = (lanes.count, lanes.jobs_at_once) if isinstance(lanes, Pool) else (1, 1)
    with closing(lanes), torch_threads(1):
        rate = rates(iterations(lanes, machine, learner, config), at_once, options.seconds)

    net, sizes, simulations = config.net, config.self_play, config.search.simulations
    print(
        f"{net.blocks}x{net.channels} net, {runtime} on {device}, "
        f"{simulations} simulations; lanes: {count}, threads: {machine.threads}, "
        f"games in an iteration: {sizes.games:,}, rows in a batch: {sizes.batch_size or 'any'}"
    )
    report(config, rate, options.json)


if __name__ == "__main__":
    main()
