"""Players that are functions, or that have a time budget or options."""

import itertools
import re

import pytest

import pymcts
from pymcts import PUCT, UCT, Gumbel
from pymcts.arena import Player, PlayerError, make_player, play_match, round_robin
from pymcts.nn import TorchEvaluator, save_model

GAME = pymcts.make_game("connect4")


def leftmost(state):
    return GAME.legal_actions(state)[0]


def tiring(calls, then):
    count = itertools.count()
    return Player("tired", choose=lambda state: leftmost(state) if next(count) < calls else then())


def test_a_function_makes_its_players_moves():
    match = play_match(GAME, Player("left", choose=leftmost), "random", games=30, opening_moves=0)
    assert match.games == 30
    for record in match.records:
        state = GAME.initial_state()
        for action in record.actions:
            assert record.lineup[GAME.player(state)] == 1 or action == leftmost(state)
            state = GAME.next_state(state, action)


@pytest.mark.parametrize(
    ("then", "message"),
    [
        (lambda: 1 / 0, r"raised ZeroDivisionError.* of .*test_any_opponent.py, after the actions"),
        (lambda: 9, r"failed after the actions \[.*action 9 is illegal"),
        (lambda: None, r"failed after .*whole number, not None"),
    ],
)
def test_a_function_that_fails_is_named_and_the_finished_games_are_kept(then, message):
    with pytest.raises(PlayerError, match=f"the player tired {message}") as caught:
        play_match(GAME, "uct:10", tiring(100, then), games=100)
    (kept,) = caught.value.matches
    assert kept.games >= 6
    whole = play_match(GAME, "uct:10", Player("tired", choose=leftmost), games=100)
    assert set(kept.records) < set(whole.records)


def test_a_round_robin_keeps_its_earlier_matches():
    with pytest.raises(PlayerError) as caught:
        round_robin(GAME, ["random", "uct:5", tiring(0, lambda: -1)], games=4)
    assert [match.players for match in caught.value.matches] == [("random", "uct:5")]


def test_a_player_searches_or_chooses():
    with pytest.raises(ValueError, match="not both"):
        Player("both", pymcts.Rollout(), choose=leftmost)


@pytest.mark.parametrize(
    ("spec", "simulations", "seconds", "rule"),
    [
        ("uct:0.5s", None, 0.5, UCT()),
        ("uct:10,c=2", 10, None, UCT(2)),
        ("connect4:1s,rule=gumbel", None, 1, Gumbel()),
        ("connect4,c=.7", 400, None, PUCT(0.7)),
    ],
)
def test_budgets_and_options_reach_the_search(spec, simulations, seconds, rule):
    config = make_player(spec, GAME).config
    assert (config.simulations, config.seconds, config.rule) == (simulations, seconds, rule)


def test_a_player_can_search_a_graph():
    assert make_player("uct:9,transpositions=true", GAME).config.transpositions


def test_a_player_with_a_runtime_keeps_its_planes():
    game = pymcts.make_game("gomoku:size=8,planes=slap")
    player = make_player("gomoku8:2,runtime=torch,device=cpu", game)
    assert isinstance(player.evaluator, TorchEvaluator)
    assert play_match(game, player, "uct:0.001s", games=2).games == 2


def test_a_path_may_look_like_options(tmp_path):
    path = tmp_path / "size=8,c=3"
    save_model(pymcts.load_model("connect4"), path)
    assert make_player(f"{path}:5", GAME).config == pymcts.SearchConfig(5)
    assert make_player(f"{path}:5,c=2", GAME).config.rule.c == 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            "connect4:5,depth=3",
            "no option depth; it takes net, rule, c, transpositions, temperature",
        ),
        ("uct:5,transpositions=1", "true or false"),
        ("connect4,c=1,c=2", "given twice"),
        ("connect4,rule=gumbel,c=1", "only the rules puct and uct"),
        ("connect4,rule=best", "one of puct, uct, gumbel"),
        ("connect4,c=high", "c must be a number"),
        ("connect4,runtime=fast", "runtime must be one of"),
        ("connect4,runtime=native,device=cpu", "takes no device"),
        ("connect4,device=gpu", "gpu"),
        ("uct:0s", "seconds must be above 0"),
        ("uct:1.5", "whole number or a time"),
        ("pure:5,c=1", "it takes none"),
        (",c=1", "name must come before"),
        ("python:bot.py", "as in python:bot.py:choose"),
    ],
)
def test_a_wrong_player_is_explained(spec, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        make_player(spec, GAME)
