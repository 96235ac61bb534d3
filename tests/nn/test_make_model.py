"""`make_model`: a built-in net for a loop of one's own."""

import subprocess
import sys

import pytest
import torch

import pymcts
from pymcts.nn import NativeEvaluator, load_model, make_model, save_model

GAME = pymcts.make_game("connect4")


def test_it_has_the_sizes_asked_for_and_is_a_player_once_saved(tmp_path):
    model = make_model(GAME, blocks=3, channels=24)
    shapes = [tuple(weights.shape) for weights in model.parameters()]
    assert shapes.count((24, 24, 3, 3)) == 6
    NativeEvaluator(model, GAME)
    save_model(model, tmp_path / "net.safetensors")
    planes = torch.rand(4, *GAME.observation_shape)
    torch.testing.assert_close(load_model(tmp_path / "net.safetensors")(planes), model(planes))


def test_a_symmetric_net_stays_so_under_a_plain_optimiser():
    torch.manual_seed(0)
    model = make_model(GAME, symmetry="mirror", policy_head="columns", value_head="pooled")
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    planes = torch.rand(8, *GAME.observation_shape)
    for _ in range(5):
        logits, values = model(planes)
        optimizer.zero_grad()
        (logits.log_softmax(1)[:, 0].sum() + values[0].sum()).backward()
        optimizer.step()
    (logits, values), (mirrored, same) = model(planes), model(planes.flip(-1))
    assert (logits - logits.flip(1)).abs().max() > 0.01
    torch.testing.assert_close((mirrored.flip(1), same), (logits, values), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"), [({"chanels": 8}, "chanels"), ({"blocks": -1}, "blocks")]
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        make_model(GAME, **settings)


def test_it_needs_no_import_but_that_of_pymcts():
    program = "import pymcts; pymcts.nn.make_model(pymcts.make_game('tictactoe'))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
