"""Games that go on for long, and those that are cut off."""

import random
import tracemalloc
import warnings

import numpy as np
import pytest
from toys import Corridor, Treasure

import pymcts
from pymcts.arena import SPRT, Match, Player, play_match, save_matches
from pymcts.cli.app import main
from pymcts.cli.replay import show_replay
from pymcts.games.length import move_limit
from pymcts.games.notation import play_moves
from pymcts.games.playthrough import Playthrough

pytestmark = pytest.mark.filterwarnings("ignore:a tenth or more")


class Errand(pymcts.Game):
    """Action 1 takes a step, and action 0 waits. After three steps, each ply has cost 1."""

    num_players, num_actions, observation_shape = 1, 2, (1,)

    def __init__(self, unit=1, shift=0, bounded=True):
        self.unit, self.shift = unit, shift
        self.value_range = (shift - 20 * unit, shift) if bounded else None

    def initial_state(self):
        return 0, 0

    def next_state(self, state, action):
        return state[0] + action, state[1] + 1

    def legal_actions(self, state):
        return [0, 1]

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return state[0] == 3

    def rewards(self, state):
        return [self.shift - self.unit * min(state[1], 20) if state[0] == 3 else 0]

    def observe(self, state):
        return [state[0]]


def always(action):
    def evaluator(batch):
        logits = np.tile(9 * np.eye(2, dtype=np.float32)[action], (len(batch), 1))
        return logits, np.full((len(batch), 1), -1, np.float32)

    return Player(f"always {action}", evaluator, pymcts.SearchConfig(0))


@pytest.mark.parametrize(("bounded", "staller"), [(True, -20), (False, -3)])
def test_a_staller_loses_a_game_of_costs(bounded, staller):
    game = Errand(bounded=bounded)
    match = play_match(game, always(0), always(1), games=4, opening_moves=0, max_moves=9)
    assert (match.losses, match.truncated, match.mean_returns) == (4, 2, (staller, -3))


@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize(("unit", "shift"), [(1, 100), (1e-9, 0), (1e6, -5e7), (1, 1e10)])
def test_results_do_not_depend_on_the_unit_or_the_zero_of_the_rewards(bounded, unit, shift):
    plain, moved = (
        play_match(game, "random", "random", games=60, opening_moves=0, max_moves=6)
        for game in (Errand(bounded=bounded), Errand(unit, shift, bounded))
    )
    assert 0 < plain.truncated < plain.games
    assert [game.score for game in moved.records] == [game.score for game in plain.records]
    assert (np.array(moved.mean_returns) - shift) / unit == pytest.approx(plain.mean_returns)
    cut = [game.returns for game in moved.records if game.truncated]
    assert max(cut) <= min(game.returns for game in moved.records if not game.truncated)


@pytest.mark.parametrize("game", [Errand(), Errand(shift=50), Corridor()])
def test_a_match_and_self_play_value_a_game_that_is_cut_off_alike(game):
    """One rule, which the arena has in Python and the engine in C++."""
    match = play_match(game, "random", "random", games=2, opening_moves=0, max_moves=2)
    play = pymcts.PlayConfig(max_moves=2)
    (episode,) = pymcts.self_play(game, pymcts.Uniform(), pymcts.SearchConfig(2), play=play, seed=0)
    assert (episode.truncated, match.truncated) == (True, 2)
    assert match.records[0].returns == tuple(episode.returns)


def test_step_rewards_count_as_far_as_they_came():
    game = Treasure()
    for record in play_match(game, "random", "random", games=4, max_moves=2).records:
        gold = game.rewards(record.actions[:1])[0] + game.rewards(record.actions)[0]
        assert (record.truncated, record.returns) == (True, (gold,))


@pytest.mark.parametrize("shift", [-200, 0, 200])
def test_with_step_rewards_a_staller_does_not_escape_the_final_cost(shift):
    class Metered(Errand):
        step_rewards = True

        def rewards(self, state):
            return [shift * self.is_terminal(state) - 1]

    def always(action):
        def net(observations):
            return np.tile(50.0 * (np.arange(2) == action), (len(observations), 1)), observations

        return Player(str(action), net, pymcts.SearchConfig(0))

    game = Metered(bounded=False)
    assert play_match(game, always(0), always(1), games=2, opening_moves=0, max_moves=9).score == 0


def test_a_forfeited_game_replays(tmp_path, capsys):
    match = play_match(Errand(), "random", "random", games=2, opening_moves=0, max_moves=2)
    save_matches([match], tmp_path / "games.json")
    show_replay(Errand(), tmp_path / "games.json", 1)
    assert "Cut off with returns: -20" in capsys.readouterr().out


@pytest.mark.parametrize(("max_moves", "count"), [(6, 1), (13, 0)])
def test_many_games_cut_off_give_one_warning(max_moves, count):
    """Random play needs more than 6 plies in 34% of its games, and more than 13 in 1%."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        match = play_match(Errand(), "random", "random", games=600, max_moves=max_moves)
    assert match.truncated
    assert [(each.category, each.filename) for each in caught] == [
        (RuntimeWarning, __file__)
    ] * count


def test_the_command_shows_that_warning_once_and_in_one_line(capsys):
    words = "arena connect4 random random random --games 2 --max-moves 5"
    with warnings.catch_warnings(action="default"):
        assert main(words.split()) == 0
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(" or more")[0] for line in lines] == ["pymcts: warning: a tenth"]


def bytes_for_one_more_move(game, plies):
    *_, line = Playthrough.start(game).at_random(random.Random(0), plies)
    assert line.plies == plies - 1
    tracemalloc.start()
    try:
        game.key(line.after(line.options()[0]).state)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_move_does_not_copy_the_game_so_far():
    assert bytes_for_one_more_move(Corridor(), 20_000) < 20_000


def test_an_openspiel_key_does_not_grow_and_tells_move_orders_apart():
    pytest.importorskip("pyspiel")
    game = pymcts.make_game("openspiel:tic_tac_toe")
    start = Playthrough.start(game)
    lines = ["#0", "#0 #1 #2", "#2 #1 #0", "#0 #1 #2"]
    keys = [game.key(play_moves(start, moves).state) for moves in lines]
    assert (len(set(keys)), len(set(map(len, keys)))) == (3, 1)


def test_only_the_end_of_a_game_lists_its_actions(monkeypatch):
    listed, actions = [], Playthrough.actions.fget
    monkeypatch.setattr(Playthrough, "actions", property(lambda s: listed.append(s) or actions(s)))
    match = play_match(Corridor(500), "random", "random", games=2)
    assert play_moves(Playthrough.start(Corridor()), "0" * 500).plies == 500
    assert (len(listed), match.records[0].actions) == (2, (0,) * 500)


def test_sprt_does_not_go_over_the_whole_match_at_every_look(monkeypatch):
    built = []
    monkeypatch.setattr(Match, "__post_init__", lambda match: built.append(match.games))
    play_match(Corridor(1), "random", "random", games=320, sprt=SPRT(-1, 1))
    assert built == [320]


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        ("connect4", 1000),
        ("go", 1083),
        ("openspiel:tic_tac_toe", 1000),
        ("openspiel:go(max_game_length=1500)", 1500),
        ("openspiel:pig", 2000),  # 1,000 moves, and as many rolls
        ("gymnasium:CartPole-v1:max_episode_steps=3000", 3000),
    ],
)
def test_the_default_limit_is_never_below_the_games_own(name, moves):
    assert move_limit(pymcts.make_game(name)) == moves


def test_self_play_reaches_an_environments_own_limit():
    game = pymcts.make_game("gymnasium:MountainCar-v0:max_episode_steps=1200")
    first_action = lambda rows: (np.tile([50.0, 0, 0], (len(rows), 1)), np.zeros(len(rows)))  # noqa: E731
    (episode,) = pymcts.self_play(game, first_action, pymcts.SearchConfig(0, noise=False), seed=0)
    assert episode.returns[0] == -1200
