import pytest
import torch

import pymcts
from pymcts.arena import Player, make_player, play_match
from pymcts.errors import FileError
from pymcts.nn import model_file
from pymcts.nn.model import Model, ModelSpec

GAME = pymcts.make_game("tictactoe")


@pytest.fixture
def run(tmp_path):
    """A run folder with a colon in its name, and the model in it."""
    torch.manual_seed(0)
    model = Model(ModelSpec.of(GAME, "tictactoe", net={"blocks": 1, "channels": 4}))
    model_file.save_model(model, tmp_path / "run:a" / model_file.RUN_MODEL)
    return tmp_path / "run:a", model


def test_run_plays_as_its_network_does_with_the_budget_given(run):
    folder, model = run
    direct = Player("direct", model, pymcts.SearchConfig(8))
    loaded, expected = (play_match(GAME, who, "random", games=8) for who in (f"{folder}:8", direct))
    assert loaded.records == expected.records
    assert make_player(str(folder), GAME).config.simulations == 400


def test_bundled_name_is_a_player(run, monkeypatch):
    monkeypatch.setattr(model_file, "BUNDLED", run[0])
    player = make_player("model:0", GAME)
    assert isinstance(player.evaluator, Model)
    assert player.config.simulations == 0


def test_model_of_another_game_is_refused(run):
    with pytest.raises(FileError, match="tictactoe"):
        make_player(str(run[0]), pymcts.make_game("connect4"))
