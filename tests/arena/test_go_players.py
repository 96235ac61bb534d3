import numpy as np
import pytest

import pymcts
from pymcts.arena import Player, make_player, play_match
from pymcts.arena.parser import default_player
from pymcts.games.go_setup import go_position, go_turn
from pymcts.games.playthrough import Playthrough
from pymcts.nn import TorchEvaluator
from pymcts.nn.runtimes.komi import OtherKomi


def blacks_value(komi, seat=0, spec=None):
    game = pymcts.make_game(f"go:size=9,komi={komi}")
    player = make_player(spec, game) if spec else default_player(game)
    mcts = pymcts.MCTS(game, player.evaluator, pymcts.SearchConfig(100), seed=0, threads=1)
    return (1 - 2 * seat) * mcts.search(go_turn(Playthrough.start(game), seat).state).value


@pytest.mark.parametrize(("seat", "spec"), [(0, None), (1, "go9"), (0, "go9,runtime=torch")])
def test_a_net_knows_who_wins_under_a_lopsided_komi(seat, spec):
    assert blacks_value(60.5, seat, spec) < -0.5
    assert blacks_value(-60.5, seat, spec) > 0.5


@pytest.mark.parametrize("wrap", [lambda model: model, TorchEvaluator], ids=["bare", "evaluator"])
@pytest.mark.parametrize(("komi", "sign"), [(60.5, -1), (-60.5, 1)])
def test_a_model_is_corrected_without_a_player_too(wrap, komi, sign):
    game, net = pymcts.make_game(f"go:size=9,komi={komi}"), wrap(pymcts.load_model("go9"))
    config, play = pymcts.SearchConfig(20), pymcts.PlayConfig(max_moves=1)
    assert sign * pymcts.MCTS(game, net, config, seed=0).search(game.initial_state()).value > 0.5
    with pytest.warns(RuntimeWarning, match="max_moves"):
        (episode,) = pymcts.self_play(game, net, config, play=play, seed=0)
    assert sign * episode.search_values[0] > 0.5


def test_a_model_for_another_board_is_refused_under_any_komi():
    with pytest.raises(ValueError, match="the model is for go"):
        pymcts.MCTS(pymcts.make_game("go:size=7,komi=0"), TorchEvaluator(pymcts.load_model("go9")))


@pytest.mark.parametrize(("komi", "is_corrected"), [(7.25, False), (7, True)])
def test_a_komi_with_the_same_winners_leaves_the_net_alone(komi, is_corrected):
    assert (blacks_value(komi) != blacks_value(7.5)) == is_corrected


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize(
    ("trained", "komi"), [(7.5, 4.5), (7.5, 5), (7.5, 5.5), (0.5, 5), (0.5, 9)]
)
def test_a_finished_board_gets_its_exact_result_from_a_net_that_is_right(seat, trained, komi):
    game, lead = pymcts.make_game("go:size=5"), 5
    line = go_turn(go_position(game, ".XXO.XXXOO.XXO.XXXOO.XXO."), seat)

    def result(komi):
        return (1 - 2 * seat) * np.sign(lead - komi)

    corrected = OtherKomi(lambda _: (None, [result(trained)]), trained, komi)
    assert corrected(game.observe(line.state)[None])[1] == [result(komi)]


def test_a_match_lets_go_reach_the_end_that_its_rules_give():
    game = pymcts.make_game("go")

    def never_pass(state):
        legal = game.legal_actions(state)
        return legal[hash(tuple(legal)) % max(len(legal) - 1, 1)]

    player = Player("never passes", choose=never_pass)
    match = play_match(game, player, player, games=2)
    assert [len(record.actions) for record in match.records] == [1083] * 2
    assert match.truncated == match.draws == 0
