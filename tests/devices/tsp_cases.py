"""The travelling salesman on an accelerator."""

import threading

import pytest
import torch
from devices.chosen import DEVICE, NAME, needs_graphs, only_standin, standin

from pymcts import tsp
from pymcts.runs.run import RunFolder

pytestmark = needs_graphs


@pytest.mark.parametrize("method", ["greedy", "x8", "sampling", "search"])
def test_tours_are_as_short_as_on_the_cpu(method, cities):
    problem, budget = tsp.read_problem(cities), 64 if method in ("sampling", "search") else None
    found = [
        tsp.solve(problem, policy, method=method, simulations=budget).length
        for policy in (tsp.load_policy(), tsp.load_policy().to(DEVICE))
    ]
    assert found[1] == pytest.approx(found[0], rel=1e-6)


def test_tsp_trains_and_resumes_on_one_thread(tmp_path, monkeypatch):
    from pymcts.tsp import pomo

    used, gradients = set(), pomo._shard_gradients
    monkeypatch.setattr(
        pomo, "_shard_gradients", lambda *x: used.add(threading.get_ident()) or gradients(*x)
    )
    settings = {"device": NAME, "batches": 3, "batch_size": 4, "shards": 2, "net.layers": 1}
    settings |= {"curriculum.start": 5, "curriculum.stop": 5}
    settings["validation"] = [{"cities": 5, "seed": 0, "instances": 4}]
    for epochs in (1, 2):
        used.clear()
        tsp.train(tmp_path, settings | {"epochs": epochs}, threads=2)
        assert len(used) == 1
    assert len(RunFolder(tmp_path).rows()) == 2


@only_standin
def test_decoding_waits_no_more_often_for_more_cities():
    from pymcts.tsp.decoding import roll_out

    policy = tsp.load_policy().to(DEVICE)
    with torch.no_grad():
        encoding = policy(torch.rand(2, 12, 2).to(DEVICE))
        with standin.counting_waits() as waits:
            roll_out(encoding, generator=torch.Generator())
    assert not waits
