import pytest
import solved_positions

import pymcts
from pymcts.arena import make_player, play_match
from pymcts.arena.players import default_player
from pymcts.nn.storage.models import BUNDLED


@pytest.mark.parametrize(
    ("model", "spec", "games"),
    [
        ("connect4", "connect4", 40),
        ("gomoku8", "gomoku:size=8", 40),
        ("go9", "go:size=9", 10),
        ("othello", "othello", 20),
    ],
)
def test_a_bundled_model_is_small_and_beats_a_far_longer_rollout_search(model, spec, games):
    assert (BUNDLED / f"{model}.safetensors").stat().st_size < 1_000_000
    game = pymcts.make_game(spec)
    assert default_player(game).name == model
    players = (make_player(name, game) for name in (f"{model}:32", "uct:500"))
    assert play_match(game, *players, games=games, seed=0).score_interval[0] > 0.5


def test_the_connect_four_model_seldom_errs_without_search(shared_data):
    mcts = pymcts.MCTS(solved_positions.GAME, pymcts.load_model("connect4"), pymcts.SearchConfig(0))
    sets = [solved_positions.read_set(path, 5) for path in (shared_data / "connect4").glob("*.tsv")]
    assert sum(solved_positions.error_rate(mcts, *each) for each in sets) / len(sets) < 0.065
