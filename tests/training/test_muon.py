import copy

import pytest
import torch

from pymcts.training.optimizers import Muon


def step(net, optimizer, seed):
    optimizer.zero_grad()
    rows = torch.randn(32, 16, 5, 5, generator=torch.Generator().manual_seed(seed))
    net(rows).square().mean().backward()
    optimizer.step()


@pytest.mark.parametrize(("channels", "kernel"), [(8, 3), (48, 1)], ids=["wide", "tall"])
def test_a_matrix_moves_alike_in_every_direction_and_a_bias_as_under_adamw(channels, kernel):
    torch.manual_seed(0)
    start = torch.nn.Conv2d(16, channels, kernel).to(memory_format=torch.channels_last)
    muon, adamw = copy.deepcopy(start), copy.deepcopy(start)
    step(muon, Muon(muon.parameters(), lr=0.01, weight_decay=0), 0)
    step(adamw, torch.optim.AdamW(adamw.parameters(), lr=0.01, weight_decay=0), 0)
    moved = (muon.weight - start.weight).detach().flatten(1)
    spectrum = torch.linalg.svdvals(moved)
    assert spectrum.max() < 2 * spectrum.min()
    assert moved.square().mean().sqrt() == pytest.approx(0.002, rel=0.3)
    torch.testing.assert_close(muon.bias, adamw.bias)


def test_a_restored_state_takes_the_same_step():
    net = torch.nn.Conv2d(16, 8, 3)
    optimizer = Muon(net.parameters(), fused=True)
    step(net, optimizer, 0)
    twin = copy.deepcopy(net)
    restored = Muon(twin.parameters(), fused=True)
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(net, optimizer, 1)
    step(twin, restored, 1)
    assert torch.equal(net.weight, twin.weight)
