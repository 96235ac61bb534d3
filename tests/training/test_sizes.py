"""The sizes follow the compute, and a run that is resumed for longer grows."""

from itertools import pairwise

import pytest
import torch

from pymcts import load_model, make_game, train
from pymcts._support.settings import read_toml
from pymcts.runs.run import Budget, RunFolder
from pymcts.training import recipes
from pymcts.training.config import TrainConfig
from pymcts.training.resolving import resolve_config
from pymcts.training.sizes import Compute, sizes_for

QUICK = {"threads": 2, "device": "cpu", "self_play.games": 4, "search.simulations": 2}
QUICK |= {"data.warm_up": 8, "optimizer.steps": 2, "evaluation.every": 1, "evaluation.games": 2}


def resolved(folder, minutes=None, source=None, name="connect4", **settings):
    settings = {"threads": 2, "device": "cpu"} | settings
    return resolve_config(
        make_game(name), name, RunFolder(folder), source, settings, minutes=minutes
    )


def test_more_minutes_or_cores_get_a_larger_net_and_a_larger_board_a_smaller_one(tmp_path):
    def weights(minutes, **options):
        net = resolved(tmp_path, minutes, **options).net
        return net.blocks * net.channels**2

    assert weights(None) == weights(1) < weights(60) == weights(7.5, threads=16)
    assert weights(20, name="gomoku:size=19") < weights(20, name="gomoku:size=8")


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
@pytest.mark.parametrize("name", ["connect4", "go:size=19", "examples/nim.py:Nim"])
def test_the_net_and_the_search_never_shrink_as_the_minutes_rise(device, name):
    game = make_game(name)
    table = recipes.read_recipe(recipes.recipe_for(game, name))
    recipe = TrainConfig.from_tables({"game": name}, table)
    sizes = [sizes_for(recipe, game, Compute(device, 16, 3.0**n)) for n in range(-3, 12)]
    for less, more in pairwise(sizes):
        TrainConfig.from_tables({"game": name}, table, more)
        for key in ("net.blocks", "net.channels", "net.hidden", "search.simulations"):
            assert less[key] <= more[key]


def test_the_batches_grow_with_the_cores_unless_the_user_chose_one(tmp_path):
    def sizes(source=None, **settings):
        config = resolved(tmp_path, 0.01, source, **settings)
        return config.self_play.games, config.optimizer.batch_size

    games, rows = sizes(threads=1)
    assert sizes(threads=7) == (games, rows)
    assert sizes(threads=64) == (16 * games, 16 * rows)
    assert sizes(threads=64, self_play={"games": 5}) == (5, rows)
    assert sizes(threads=64, optimizer={"batch_size": 50}) == (games, 50)
    assert sizes(threads=64, data={"window_samples": 300}) == (games, rows)
    assert sizes("slap", threads=64) == sizes("slap", threads=1)


@pytest.fixture
def one_iteration(monkeypatch):
    """Each start takes one iteration, however many minutes it is given."""
    monkeypatch.setattr(Budget, "allows", lambda *_: False)


@pytest.mark.usefixtures("one_iteration")
def test_a_run_that_is_resumed_for_longer_grows_and_keeps_what_it_has_learned(tmp_path):
    # An average would go on moving towards the learner's weights, though those stand still.
    small = train("connect4", tmp_path, minutes=1, settings=QUICK | {"optimizer.average": 0})
    still = QUICK | {"optimizer.rate": 1e-12}
    large = train("connect4", tmp_path, minutes=600, settings=still)
    assert large.spec.net.blocks > small.spec.net.blocks
    assert large.spec.net.channels > small.spec.net.channels
    planes = torch.rand(8, 2, 6, 7)
    torch.testing.assert_close(large(planes)[0], small(planes)[0], atol=1e-4, rtol=0)
    first, second = RunFolder(tmp_path).rows()
    assert second["window"] == first["new_samples"] + second["new_samples"]
    assert "reference_score" in second
    assert read_toml(tmp_path / "config.toml")["search"]["simulations"] == 2
    assert train("connect4", tmp_path, minutes=1, settings=QUICK).spec == large.spec


@pytest.mark.usefixtures("one_iteration")
def test_a_size_that_the_user_has_set_or_edited_stays(tmp_path):
    settings = {key: value for key, value in QUICK.items() if key != "search.simulations"}
    train("connect4", tmp_path, minutes=1, settings=settings | {"net.blocks": 1})
    text = (path := tmp_path / "config.toml").read_text()
    path.write_text(text.replace("[search]\nsimulations = 32", "[search]\nsimulations = 3"))
    grown = resolved(tmp_path, 1e5, net={"channels": 32})
    assert (grown.net.blocks, grown.net.channels, grown.search.simulations) == (1, 32, 3)
    assert grown.net.hidden > load_model(tmp_path).spec.net.hidden


@pytest.mark.usefixtures("one_iteration")
@pytest.mark.parametrize("settings", [{"algorithm": "muzero"}, {"net.kind": "plain"}], ids=str)
def test_a_net_that_cannot_grow_is_resumed_as_it_is(tmp_path, settings):
    first = train("tictactoe", tmp_path, minutes=1, settings=QUICK | settings)
    assert train("tictactoe", tmp_path, minutes=1e4, settings=QUICK).spec == first.spec


def test_a_run_keeps_its_recipe(tmp_path):
    train("connect4", tmp_path, iterations=0, settings=QUICK)
    assert resolved(tmp_path, source="connect4") == resolved(tmp_path)
    with pytest.raises(ValueError, match="the recipe = connect4, which cannot become duel"):
        resolved(tmp_path, source="duel")
