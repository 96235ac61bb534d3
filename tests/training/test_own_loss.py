"""A loss of the user's own: what it is given, and what becomes of its terms."""

import numpy as np
import pytest
import torch
from toys import Dice
from training.tiny import played, run, same_weights, samples

import pymcts
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.picture import draw
from pymcts.training.samples import turned


def usual(outputs, batch):
    logits, values = outputs
    log_policy = logits.masked_fill(~batch.legal, -1e9).log_softmax(1)
    return {
        "policy": -(batch.policies * log_policy).sum(1).mean(),
        "value": (values - batch.values).square().mean(),
    }


def test_the_usual_loss_written_out_trains_as_the_usual_one_and_is_logged_and_drawn(tmp_path):
    (plain,), (own,) = run(tmp_path / "plain"), run(tmp_path / "own", loss=usual)
    for name in ("policy", "value"):
        assert own[f"loss_{name}"] == pytest.approx(own[f"{name}_loss"], rel=1e-5)
        assert own[f"loss_{name}"] == pytest.approx(plain[f"{name}_loss"], rel=1e-3)
    titles = [axes.get_title("left") for axes in draw({"own": [own]}).axes]
    assert titles[-2:] == ["Loss term: policy", "Loss term: value"]
    assert "outcomes" not in samples(tmp_path / "plain", 1)


def test_only_its_terms_are_minimised(tmp_path):
    def towards_a_win(outputs, batch):
        return {"hope": (1 - outputs[1]).mean()}

    run(tmp_path, settings={"optimizer.steps": 60}, loss=towards_a_win)
    assert pymcts.load_model(tmp_path)(samples(tmp_path, 1)["observations"])[1].min() > 0.8


@pytest.mark.parametrize("fast_fraction", [0, 0.5])
@pytest.mark.parametrize("game", [pymcts.make_game("tictactoe"), Dice()], ids=type)
def test_the_extras_are_those_of_the_game(game, fast_fraction):
    play, config = pymcts.PlayConfig(fast_fraction=fast_fraction), pymcts.SearchConfig(20)
    episodes = pymcts.self_play(game, pymcts.Uniform(), config, games=8, play=play, seed=0)
    found = played(game, 8, 20, play, extras=True, has_fast_moves=fast_fraction > 0).unpacked()
    places = [(episode, i) for episode in episodes for i in range(len(episode.plies))]
    for row, (episode, i) in enumerate(places):
        ply, later = episode.plies[i], episode.plies[i + 1 :]
        assert found["outcomes"][row] == episode.values[i]
        assert found["moves_left"][row] == len(episode.actions) - ply
        is_next = len(later) > 0 and (later[0] == ply + 1 or not fast_fraction)
        expected = episode.policies[i + 1] if is_next else np.zeros(game.num_actions)
        np.testing.assert_array_equal(found["next_policies"][row], expected)


def test_the_next_policy_turns_with_the_position():
    game = pymcts.make_game("tictactoe")
    found = played(game, extras=True).unpacked()
    forms = turned(found, Symmetries.of(game), torch.arange(len(found["values"])) % 8)
    assert not torch.equal(forms["next_policies"], found["next_policies"])
    assert forms["next_policies"][~forms["legal"]].sum() == 0


def test_a_resumed_run_equals_an_unbroken_one_and_needs_its_loss(tmp_path):
    settings = {"data.merge": "average"}
    run(tmp_path / "whole", 2, settings, loss=usual)
    run(tmp_path / "parts", 1, settings, loss=usual)
    with pytest.raises(ValueError, match=r"resume with train\(loss=...\)"):
        run(tmp_path / "parts", 2, settings)
    run(tmp_path / "parts", 2, settings, loss=usual)
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


def test_a_run_passes_its_samples_on_only_if_they_serve_the_new_loss(tmp_path, caplog):
    run(tmp_path / "own", loss=usual)
    (row,) = run(tmp_path / "plain", init=tmp_path / "own")
    assert row["window"] > row["new_samples"]
    with pytest.raises(ValueError, match="trains on the usual loss"):
        run(tmp_path / "plain", 2, loss=usual)
    (row,) = run(tmp_path / "again", init=tmp_path / "plain", loss=usual)
    assert row["window"] == row["new_samples"]
    assert "but not its samples" in caplog.text


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda outputs, batch: outputs[1].sum(), "must return a dict"),
        (lambda outputs, batch: {"each": outputs[1]}, "each must be a tensor of one number"),
        (lambda outputs, batch: {"a\nb": outputs[1].sum()}, "name must be a word"),
        (lambda outputs, batch: {"flat": batch.values.sum()}, "has a gradient"),
    ],
)
def test_a_wrong_loss_is_refused_before_anything_is_written(tmp_path, loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(tmp_path / "run", loss=loss)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("player", ["python:bot.py:choose", "connect4,net=net.py:Net"])
def test_a_stored_setting_never_names_code(tmp_path, player):
    with pytest.raises(ValueError, match="cannot name code"):
        run(tmp_path, settings={"evaluation.reference": player})
