"""Evaluations a second in self-play of Connect Four, against the bare net on the same device.

    python benchmarks/device_speed.py cuda [KEY=VALUE ...]

The net, the search and the sizes are those that `pymcts train` would use there.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import pymcts
from pymcts._support.settings import parse_assignments
from pymcts.nn import Model, choose_device, random_positions
from pymcts.nn.runtimes.accelerator import padded_rows
from pymcts.runs import RunFolder
from pymcts.training import resolve_config
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup


def rate(work, seconds: float = 2) -> float:
    """`work` returns how many rows it has evaluated. Its first call is not timed."""
    work()
    rows, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        rows += work()
    return rows / elapsed


def main(name: str, *assignments: str) -> None:
    game, device = pymcts.make_game("connect4"), choose_device(name)
    settings = parse_assignments(assignments) | {"device": name}
    with tempfile.TemporaryDirectory() as empty:
        config = resolve_config(game, "connect4", RunFolder(Path(empty)), None, settings)
    setup = WorkerSetup(game, pymcts.search.available_cores(), str(device), config.runtime)
    model, sizes = Model(config.net_spec(game, own_net=False)).eval(), config.self_play
    evaluator, runtime = setup.evaluator(model, config.search), setup.runtime_for(model)
    rows = min(sizes.batch_size or sizes.games, sizes.games)
    positions = random_positions(game, rows)
    batch = evaluator._new_batch(positions.shape, np.dtype(np.uint8))
    batch[:] = positions
    module = Model(model.spec).eval().to(device)
    resident = torch.from_numpy(positions).to(device)

    def bare_module() -> int:
        half = torch.autocast(device.type, torch.float16, enabled=runtime == "half")
        with torch.inference_mode(), half:
            return sum(
                len(values) for values in torch.stack([module(resident)[1] for _ in range(8)]).cpu()
            )

    def self_play() -> float:
        job = SelfPlayJob(range(sizes.games), 0, config.search, config.play, sizes.batch_size)
        began, episodes = time.perf_counter(), job.run(setup, [evaluator], lambda _: None)
        return sum(each.evaluations for each in episodes) / (time.perf_counter() - began)

    def shown(label: str, figure: float) -> float:
        print(f"{figure:12,.0f}  {label}")
        return figure

    print(f"{config.net.blocks}x{config.net.channels} net, {runtime}, batches of {rows:,}")
    bare = max(
        shown("the module alone, on rows that are on the device", rate(bare_module)),
        shown("the evaluator alone, with its transfers", rate(lambda: len(evaluator(batch)[0]))),
    )
    for size in {padded_rows(count) for count in range(1, rows + 1)}:  # captures every graph
        evaluator(batch[:size])
    played = shown("self-play, a whole iteration", self_play())
    print(f"Self-play has {played / bare:.0%} of the faster bare rate; the aim is 90%.")


if __name__ == "__main__":
    main(*sys.argv[1:])
