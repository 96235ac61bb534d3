import copy

import pytest
import torch
from training.tiny import learn, learner_of, played

from pymcts import make_game
from pymcts.nn.model import Model
from pymcts.nn.networks import Residual
from pymcts.nn.spec import ModelSpec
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


@pytest.mark.parametrize("batch_norm", [False, True])
def test_only_a_tower_without_batch_norm_takes_centred_steps_and_small_ones_at_a_blocks_end(
    batch_norm,
):
    torch.manual_seed(0)
    game = make_game("tictactoe")
    net = {"blocks": 1, "channels": 8, "batch_norm": batch_norm}
    model = Model(ModelSpec.of(game, "tictactoe", net=net))
    (block,) = (each for each in model.modules() if isinstance(each, Residual))
    weights = [layer.weight for layer in block.layers if isinstance(layer, torch.nn.Conv2d)]
    torch.nn.init.normal_(weights[1], std=0.1)  # At zero, it would pass no gradient to the first.
    before = [weight.detach().clone() for weight in weights]

    learn(learner_of(model, "muon"), played(game), name="muon", rate=0.01, weight_decay=0)

    first, last = (
        (new - old).detach().flatten(1) for new, old in zip(weights, before, strict=True)
    )
    assert last.norm() / first.norm() == pytest.approx(1 if batch_norm else 0.2, rel=0.3)
    assert (first.sum(1).abs().max() < 1e-4) == (not batch_norm)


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
