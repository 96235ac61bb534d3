import numpy as np
import pytest
import solved_positions
import torch

import pymcts
from pymcts._support.files import BUNDLED
from pymcts.arena import make_player, play_match
from pymcts.arena.parser import default_player
from pymcts.nn.networks import value_layer


@pytest.mark.parametrize(
    ("model", "spec", "games"),
    [
        ("chess", "chess", 8),
        ("connect4", "connect4", 40),
        ("gomoku8", "gomoku:size=8", 40),
        ("go9", "go:size=9", 10),
        ("othello", "othello", 20),
    ],
)
def test_a_bundled_model_is_small_and_beats_a_far_longer_rollout_search(model, spec, games):
    assert (BUNDLED / f"{model}.safetensors").stat().st_size < 1_200_000
    game = pymcts.make_game(spec)
    assert default_player(game).name == model
    players = (make_player(name, game) for name in (f"{model}:32", "uct:500"))
    assert play_match(game, *players, games=games, seed=0).score_interval[0] > 0.5


@pytest.mark.parametrize("name", [path.stem for path in sorted(BUNDLED.glob("*.safetensors"))])
def test_a_bundled_model_uses_its_value_head(name):
    model, seen = pymcts.load_model(name), []
    game = pymcts.make_game(model.spec.game)
    episodes = pymcts.self_play(game, model, pymcts.SearchConfig(0), games=20, seed=0)
    value_layer(model.net).register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    with torch.no_grad():
        model(torch.tensor(np.concatenate([each.observations for each in episodes])))
    assert (seen[0].amax(0) > 0).float().mean() > 0.8


def test_the_connect_four_model_seldom_errs_without_search(shared_data):
    mcts = pymcts.MCTS(solved_positions.GAME, pymcts.load_model("connect4"), pymcts.SearchConfig(0))
    sets = [solved_positions.read_set(path, 5) for path in (shared_data / "connect4").glob("*.tsv")]
    assert sum(solved_positions.error_rate(mcts, *each) for each in sets) / len(sets) < 0.065
