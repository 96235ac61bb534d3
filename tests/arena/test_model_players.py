import pytest
import torch

import pymcts
from pymcts.arena import Player, make_player, play_match
from pymcts.arena.parser import default_player
from pymcts.errors import FileError
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage import finding, models

GAME = pymcts.make_game("tictactoe")


@pytest.fixture
def run(tmp_path):
    """A run folder with a colon in its name, and the model in it."""
    torch.manual_seed(0)
    model = Model(ModelSpec.of(GAME, "tictactoe", net={"blocks": 1, "channels": 4}))
    models.save_model(model, tmp_path / "run:a" / finding.RUN_MODEL)
    return tmp_path / "run:a", model


def test_run_plays_as_its_network_does_with_the_budget_given(run):
    folder, model = run
    direct = Player("direct", model, pymcts.SearchConfig(8))
    loaded, expected = (play_match(GAME, who, "random", games=8) for who in (f"{folder}:8", direct))
    assert loaded.records == expected.records
    assert make_player(str(folder), GAME).config.simulations == 400


def test_bundled_name_is_a_player(run, monkeypatch):
    monkeypatch.setattr(finding, "BUNDLED", run[0])
    player = make_player("model:0", GAME)
    assert isinstance(player.evaluator, Model)
    assert player.config.simulations == 0


def test_model_of_another_game_is_refused(run):
    with pytest.raises(FileError, match="tictactoe"):
        make_player(str(run[0]), pymcts.make_game("connect4"))


@pytest.mark.parametrize(
    ("name", "bundled", "other"),
    [
        ("tictactoe", "tictactoe", "connect4"),
        ("gomoku:size=8", "gomoku8", "gomoku:size=8,connect=4"),
        ("gomoku:size=8,connect=5", "gomoku8", "gomoku"),
        ("go:size=9,komi=6.5", "go9", "go"),
        ("othello:size=8", "othello", "othello:size=6"),
    ],
)
def test_default_player_is_the_bundled_model_if_there_is_one(
    monkeypatch, tmp_path, name, bundled, other
):
    game = pymcts.make_game(name)
    monkeypatch.setattr("pymcts.arena.models.BUNDLED", tmp_path)
    assert default_player(game).name == "uct:20000"
    net = Model(ModelSpec.of(game, name, net={"blocks": 1, "channels": 4}))
    models.save_model(net, tmp_path / f"{bundled}.safetensors")
    assert default_player(game).name == bundled
    assert default_player(pymcts.make_game(other)).name == "uct:20000"


def test_a_file_named_like_the_game_does_not_hide_its_bundled_model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "connect4").write_text("a program of the user's")
    assert isinstance(default_player(pymcts.make_game("connect4")).evaluator, Model)


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("", pymcts.Gumbel(rescale=False)),
        (",rule=gumbel", pymcts.Gumbel(rescale=False)),
        (",rule=puct", pymcts.PUCT()),
        (",c=3", pymcts.PUCT(c=3)),
    ],
)
def test_a_model_of_a_random_environment_keeps_its_budget_and_scale(tmp_path, options, rule):
    lake = pymcts.make_game("gymnasium:FrozenLake-v1")
    spec = ModelSpec.of(lake, "gymnasium:FrozenLake-v1", net={"hidden": 4}, discount=0.99)
    models.save_model(Model(spec), path := tmp_path / "lake.safetensors")
    config = make_player(f"{path}{options}", lake).config
    assert (config.simulations, config.rule) == (16, rule)
