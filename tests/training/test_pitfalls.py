"""Ways in which other trainers have gone wrong without a word."""

import gc
import subprocess
import sys
import threading

import pytest
import torch
from toys import Corridor, Dice, ExtraTurns, Nim, ThreeWay, Treasure
from training.tiny import TINY, run, samples

from pymcts import train
from pymcts.nn.model import Model
from pymcts.training.samples import PackedSamples

RETURNS_ONLY = {"data.search_value_weight": 0.0, "data.warm_up": 2}


def test_the_value_target_is_the_movers_own_return(tmp_path):
    run(tmp_path / "won", 1, RETURNS_ONLY, Nim(1))
    assert samples(tmp_path / "won", 1)["values"].tolist() == [[1]] * 6
    run(tmp_path / "lost", 1, RETURNS_ONLY, Nim(4))
    assert samples(tmp_path / "lost", 1)["values"].tolist() == [[-1], [1]] * 6
    run(tmp_path / "drawn", 1, RETURNS_ONLY, Corridor(3))
    assert samples(tmp_path / "drawn", 1)["values"].tolist() == [[0]] * 18


def test_games_that_reach_the_move_cap_are_counted_and_trained_on(tmp_path):
    with pytest.warns(RuntimeWarning, match="cut off"):
        (row,) = run(tmp_path, 1, {"play.max_moves": 3, "evaluation.every": 1})
    assert (row["truncated"], row["trained_on"], row["reference_score"]) == (6, 18, 0.5)


@pytest.mark.parametrize("game", [Dice, ExtraTurns, ThreeWay, Treasure])
def test_chance_extra_turns_and_any_number_of_seats_train(tmp_path, game):
    (row,) = run(tmp_path, 1, {"evaluation.every": 1, "data.warm_up": 2}, game())
    assert row["kl"] > 0
    assert 0 <= row["reference_score"] <= 1


@pytest.mark.parametrize("mode", ["augment", "replace", "add"])
def test_a_board_that_is_not_square_trains_with_its_symmetries(tmp_path, mode):
    settings = {"symmetry.mode": mode, "net.policy_head": "dense", "self_play.games": 2}
    (row,) = run(tmp_path, 1, settings, "connect4")
    assert row["kl"] > 0


def test_batch_norm_is_never_trained_on_one_row(tmp_path):
    class Normed(torch.nn.Sequential):
        def forward(self, planes):
            outputs = super().forward(planes.flatten(1))
            return outputs[:, :-1], outputs[:, -1].tanh()

    game = Nim(1)
    width = game.observation_shape[0]
    net = Normed(torch.nn.BatchNorm1d(width), torch.nn.Linear(width, game.num_actions + 1))
    # On one position, batch norm gives other values in training, which can look like divergence.
    settings = {"data.warm_up": 2, "data.merge": "average", "optimizer.divergence": 100.0}
    (row,) = run(tmp_path, 1, settings, game, net=net)
    assert (row["trained_on"], row["steps"]) == (1, 3)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_does_not_stop_training(tmp_path, mode):
    with mode():
        (row,) = run(tmp_path)
    assert row["kl"] > 0


def test_nets_samples_and_threads_do_not_pile_up(tmp_path):
    counts = []

    def count(row):
        if row["iteration"] in (3, 12):
            gc.collect()
            kinds = [type(each) for each in gc.get_objects()]
            counts.append(
                (*map(kinds.count, (Model, PackedSamples, torch.Tensor)), threading.active_count())
            )

    settings = {"data.window_samples": 20, "evaluation.every": 3, "self_play.games": 2}
    run(tmp_path, 12, settings, on_iteration=count)
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_a_run_on_a_thread_of_its_own_outlives_the_main_thread(tmp_path):
    script = f"""
import threading, pymcts
train = pymcts.train
def later(_):
    threading.main_thread().join()
options = dict(iterations=4, settings={TINY | {"threads": 2}}, on_iteration=later)
threading.Thread(target=train, args=("tictactoe", "run"), kwargs=options).start()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "run/checkpoints/000004.safetensors").exists()


def test_a_missing_runtime_is_refused_before_its_setting_is_saved(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ValueError, match="pip install onnx onnxruntime"):
        run(tmp_path, 1, {"runtime": "onnx"})
    assert not (tmp_path / "config.toml").exists()


def test_an_opening_longer_than_the_game_is_refused_before_any_training(tmp_path):
    with pytest.raises(ValueError, match="after 9 opening moves"):
        run(tmp_path, 1, {"evaluation.opening_moves": 9})
    assert not (tmp_path / "config.toml").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"net": torch.nn.ReLU()}, "no weights"),
        ({"net": len}, "nn.Module"),
        ({"settings": ["net.blocks=1"]}, "settings must be a dict"),
        ({"on_iteration": []}, "on_iteration must be a function"),
        ({"ray": True}, "ray must be an address"),
        ({"iterations": 1.5}, "whole number"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_argument_is_refused_before_any_file_is_written(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train("tictactoe", tmp_path / "run", **{"iterations": 1, "settings": TINY} | options)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_compiled_wrapper_is_refused_since_its_files_would_not_load(tmp_path):
    with pytest.raises(TypeError, match="pass the net itself"):
        run(tmp_path, net=torch.compile(torch.nn.Linear(1, 1), backend="eager"))
