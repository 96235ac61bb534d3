import numpy as np
import pytest
import torch

from pymcts import make_game
from pymcts.games.game import symmetry_group
from pymcts.nn.model import Model, with_extra_planes
from pymcts.nn.networks import build_net
from pymcts.nn.spec import ModelSpec, NetConfig, Sizes
from pymcts.nn.symmetry import Symmetries, canonical_openings

GOMOKU = "gomoku:size=8,planes=slap"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def observe(game, moves):
    state = game.initial_state()
    for move in moves:
        state = game.next_state(state, move)
    return torch.tensor(np.asarray(game.observe(state)))[None]


def make_model(game, **options):
    return Model(ModelSpec.of(game, "game", net={}, **options), None, Symmetries.of(game)).eval()


def cells(plane):
    return plane.flatten().nonzero().flatten().tolist()


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, Sizes((2, 6, 7), 7)),
        ({"policy_head": "columns", "stem": 5}, Sizes((2, 6, 7), 7)),
        ({"policy_head": "cells", "value_head": "pooled"}, Sizes((4, 6, 6), 37)),
        ({"kind": "plain", "extra_layer": True}, Sizes((4, 9, 4), 36)),
        ({}, Sizes((5,), 2, 3, (0, 10))),
        ({}, Sizes((3, 4), 2, 1, None)),
    ],
)
def test_nets_fit_their_game_and_use_every_weight(options, sizes):
    net = build_net(NetConfig(**options), sizes)
    logits, values = net(torch.randn(5, *sizes.inputs))
    assert (logits.shape, values.shape) == ((5, sizes.actions), (5, sizes.values))
    (logits.square().sum() + values.sum()).backward()
    assert all(weight.grad.any() for weight in net.parameters())


def test_values_span_the_games_range():
    _, values = build_net(NetConfig(), Sizes((5,), 2, 3, (2, 10)))(torch.randn(200, 5) * 1e4)
    assert (values.min().item(), values.max().item()) == (2, 10)


@pytest.mark.parametrize("kind", ["plain", "residual"])
def test_dropout_acts_in_training_only(kind):
    net = build_net(NetConfig(kind=kind, dropout=0.5), Sizes((2, 3, 3), 9))
    planes = torch.randn(4, 2, 3, 3)
    assert not torch.equal(net(planes)[0], net(planes)[0])
    assert torch.equal(net.eval()(planes)[0], net(planes)[0])


def test_a_head_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="no action for each cell"):
        build_net(NetConfig(policy_head="cells"), Sizes((2, 6, 7), 7))
    with pytest.raises(ValueError, match="planes, height, width"):
        build_net(NetConfig(kind="plain"), Sizes((5,), 2))


def test_the_canonical_form_is_slaps():
    game = make_game(GOMOKU)
    form, giving = Symmetries.of(game).canonical(observe(game, [27, 28, 45]))
    assert [cells(plane) for plane in form[0, :3]] == [[27], [21, 35], [21]]
    assert giving.sum() == 1


def test_canonical_openings():
    assert canonical_openings(make_game(GOMOKU)) == [0, 1, 2, 3, 9, 10, 11, 18, 19, 27]
    assert canonical_openings(make_game("connect4")) == [0, 1, 2, 3]


@pytest.mark.parametrize("planes", [None, "centred"])
@pytest.mark.parametrize("moves", [[27, 28, 45], [27, 36], []], ids=["plain", "mirrored", "empty"])
def test_slap_gives_all_eight_forms_the_same_move_probabilities(moves, planes):
    game = make_game(GOMOKU)
    model, position = make_model(game, slap="replace", planes=planes), observe(game, moves)
    logits, value = model(position)
    assert logits.std() > 1e-3
    assert len(symmetry_group(game)) == 8
    for symmetry in symmetry_group(game):
        turned, turned_value = model(position.flatten()[symmetry.observation].view_as(position))
        torch.testing.assert_close(turned.softmax(1), logits.softmax(1)[:, symmetry.actions])
        assert turned_value == value


def test_slap_add_turns_its_second_half_back_before_adding():
    class Echo(torch.nn.Module):
        """Each half points at the mover's stone in its own half of the input."""

        def forward(self, planes):
            assert planes.shape[1:] == (4, 17, 8)
            assert not planes[:, :, 8].any()
            halves = torch.cat([planes[:, 0, :8], planes[:, 0, 9:]], 1)
            return 30 * halves.flatten(1), planes.new_zeros(len(planes))

    game = make_game(GOMOKU)
    model = Model(ModelSpec.of(game, "game", slap="add"), Echo(), Symmetries.of(game))
    logits, _ = model(observe(game, [27, 28, 45]))  # The stone on 28 is on 27 in canonical form.
    assert logits.softmax(1)[0, 28] > 0.999


def test_slap_needs_symmetries():
    with pytest.raises(ValueError, match="declares none"):
        make_model(make_game("checkers"), slap="replace")


def test_extra_planes():
    planes = observe(make_game(GOMOKU), [27, 28, 45])
    centred, position, both = (
        with_extra_planes(planes, kind)[0, 4:]
        for kind in ("centred", "position", "centred_position")
    )
    assert (cells(centred[0]), cells(centred[1])) == ([19], [18, 36])
    assert centred[2, :, 0].tolist() == pytest.approx(np.array([-5, -3, -1, 1, 3, 5, 7, -7]) / 7)
    assert position[:2, 3, 4].tolist() == pytest.approx([-1 / 7, 1 / 7])
    assert position[2:, 5, 5].tolist() == pytest.approx([3 / 7, 3 / 7])
    assert torch.equal(both, position.roll((-1, -1), (1, 2)))


@pytest.mark.parametrize("options", [{"slap": "add"}, {"slap": "replace", "planes": "centred"}])
def test_preprocessing_can_be_traced(options):
    game = make_game(GOMOKU)
    model, position = make_model(game, **options), observe(game, [1, 2, 30])
    assert torch.equal(torch.fx.symbolic_trace(model)(position)[0], model(position)[0])
