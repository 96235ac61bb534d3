import logging
import pickle
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from compat.general import (
    BatchNet,
    MockNet,
    Net,
    Pile,
    PlainSearch,
    Ring,
    TicTacToe,
    TorchNet,
    args,
    root_counts,
)

import pymcts
from pymcts.compat.alpha_zero_general import MCTS, GameAdapter

EMPTY = np.zeros((3, 3), int)
WON = np.array([[-1, -1, -1], [1, 1, 0], [0, 0, 0]])


def new_search(net=Net, simulations=25, game=None, **options):
    game = game or TicTacToe()
    return MCTS(game, net(game), args(simulations, **options))


@pytest.mark.parametrize(
    ("simulations", "calls", "counts", "evaluations"),
    [
        (25, 1, [0, 3, 6, 1, 3, 6, 0, 1, 4], 25),
        (25, 2, [0, 3, 15, 1, 3, 19, 1, 3, 4], 50),
        (200, 1, [0, 3, 34, 88, 6, 39, 1, 16, 12], 197),
        (1000, 1, [1, 3, 35, 119, 674, 87, 1, 21, 58], 762),
    ],
)
def test_counts_are_the_originals(simulations, calls, counts, evaluations):
    mcts = new_search(MockNet, simulations)
    for _ in range(calls):
        policy = mcts.getActionProb(EMPTY)
    assert root_counts(mcts, EMPTY) == [*counts, 0]
    assert policy == [count / sum(counts) for count in [*counts, 0]]
    assert len(mcts.nnet.asked) == evaluations


@pytest.mark.parametrize(
    ("game", "flip"),
    [(TicTacToe(), False), (Pile(), False), (Pile(again=1), False), (Pile(again=1), True)],
    ids=["tictactoe", "either seat", "extra turns", "extra turns, flipped"],
)
def test_one_graph_serves_whole_games_and_both_colours(game, flip):
    mcts, plain = new_search(game=game, alwaysFlip=flip), PlainSearch(game, Net(game), flip)
    rng = np.random.default_rng(0)
    for _ in range(3):
        board = game.getInitBoard()
        while not game.getGameEnded(board, 1):
            policy = mcts.getActionProb(board)
            assert root_counts(mcts, board) == plain.counts(board, 25)
            action = rng.choice(len(policy), p=policy)
            board = game.getCanonicalForm(*game.getNextState(board, 1, action))
    assert dict(mcts.Nsa) == +plain.visits
    assert dict(mcts.Qsa) == pytest.approx({edge: plain.q[edge] for edge in +plain.visits})


def test_search_returns_one_simulations_value_for_the_opponent():
    game = Pile()
    mcts, plain = new_search(game=game), PlainSearch(game, Net(game))
    for stones in [14] * 30 + [13, 12, 11, 2, 1] * 3:
        board = np.array([stones, 0])
        assert mcts.search(board) == pytest.approx(-plain.simulate(board))
    assert new_search().search(WON) == 1


def test_game_and_net_are_asked_each_question_once():
    mcts = new_search(simulations=300)
    assert not mcts.game.calls
    mcts.getActionProb(EMPTY)
    assert mcts.game.calls == {"next": len(mcts.Nsa), "valid": len(mcts.Ps), "ended": len(mcts.Es)}
    assert sorted(mcts.nnet.asked) == sorted(mcts.Ps)


def test_dictionaries_are_live_and_read_only():
    mcts, key = new_search(), EMPTY.tobytes()
    visits = mcts.Ns
    assert (len(visits), key in visits, (key, 0) in mcts.Qsa) == (0, False, False)
    mcts.getActionProb(EMPTY)
    mcts.search(WON)
    assert (visits[key], mcts.Es[key], mcts.Es[WON.tobytes()]) == (24, 0, -1)
    assert mcts.Vs[key].tolist() == [1] * 9 + [0]
    assert (mcts.Ps[key].sum(), mcts.Ps[key][9]) == (pytest.approx(1), 0)
    assert WON.tobytes() not in mcts.Ps
    assert (key, 9) not in mcts.Nsa
    assert "odd" not in mcts.Nsa
    with pytest.raises(TypeError):
        mcts.Ns[key] = 0


def test_args_are_read_at_each_call():
    mcts = new_search()
    mcts.getActionProb(EMPTY)
    mcts.args.numMCTSSims = 7
    mcts.getActionProb(EMPTY)
    assert sum(root_counts(mcts, EMPTY)) == 31


def test_only_a_tie_at_temperature_0_draws_from_the_global_generator():
    np.random.seed(0)
    expected = np.random.random()
    np.random.seed(0)
    policy = new_search(MockNet, 200).getActionProb(EMPTY, temp=0)
    assert policy == [0, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert np.random.random() == expected
    assert {new_search(MockNet).getActionProb(EMPTY, 0).index(1) for _ in range(20)} == {2, 5}


def test_caller_may_change_its_board_afterwards():
    mcts, board = new_search(MockNet), EMPTY.copy()
    mcts.getActionProb(board)
    board[:] = 1
    mcts.getActionProb(EMPTY)
    assert root_counts(mcts, EMPTY) == [0, 3, 15, 1, 3, 19, 1, 3, 4, 0]


def test_a_used_search_can_be_sent_to_another_process_and_starts_afresh():
    mcts = MCTS(TicTacToe(), MockNet(TicTacToe()), SimpleNamespace(**args()))
    first = mcts.getActionProb(EMPTY)
    assert pickle.loads(pickle.dumps(mcts)).getActionProb(EMPTY) == first
    assert mcts.getActionProb(EMPTY) != first


@pytest.mark.parametrize("simulations", [0, 1])
def test_with_no_visit_the_policy_is_the_masked_prior(simulations):
    board = np.array([[1, -1, 1], [-1, 1, -1], [0, 0, 0]])
    mcts = new_search(simulations=simulations)
    assert mcts.getActionProb(board) == pytest.approx(mcts.Ps[board.tobytes()])
    assert new_search(simulations=simulations).getActionProb(board, 0).index(1) in (6, 7, 8)


@pytest.mark.parametrize("temperature", [1e-3, 1e-320])
def test_tiny_temperature_does_not_overflow(temperature):
    assert new_search(MockNet, 200).getActionProb(EMPTY, temperature)[3] == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"batched": 8}, {"epsilon": 0}])
def test_a_repeated_position_ends_the_simulation_as_a_draw(options):
    mcts, board = new_search(BatchNet, 2000, Ring(), **options), np.array([3, 0])
    mcts.getActionProb(board)
    assert sum(root_counts(mcts, board)) == 1999
    assert mcts.Qsa["[3, 0]", 1] == 0  # the move from this position to itself


def test_a_finished_game_is_refused():
    with pytest.raises(ValueError, match="game is over"):
        new_search().getActionProb(WON)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((np.full(10, np.nan), 0), "NaN"),
        ((np.ones(10), np.nan), "value nan"),
        ((-np.ones(10), 0), "logarithms"),
        ((np.ones(9), 0), r"shape \(9,\)"),
        ((np.ones(10), [0, 0]), "2 values"),
        (("policy", 0), "not numbers"),
        (None, "a policy and a value"),
    ],
)
def test_a_faulty_answer_is_named_and_spoils_nothing(answer, message):
    mcts = new_search(MockNet, 10)
    mcts.getActionProb(EMPTY)
    mcts.nnet.predict = lambda board: answer
    with pytest.raises(pymcts.EvaluatorError, match=message):
        mcts.getActionProb(EMPTY)
    del mcts.nnet.predict
    mcts.args["numMCTSSims"] = 15
    mcts.getActionProb(EMPTY)
    assert root_counts(mcts, EMPTY) == [0, 3, 6, 1, 3, 6, 0, 1, 4, 0]


@pytest.mark.parametrize("wrap", [float, np.float32, np.atleast_2d, torch.tensor])
def test_value_may_be_any_single_number(wrap):
    mcts = new_search()
    mcts.nnet.predict = lambda board: (torch.ones(10, requires_grad=True), wrap(0.5))
    assert mcts.search(EMPTY) == -0.5


def test_priors_are_equal_when_the_net_leaves_no_valid_move(caplog):
    mcts = new_search(simulations=1)
    mcts.nnet.predict = lambda board: ([0] * 9 + [1], 0)
    with caplog.at_level(logging.ERROR):
        assert mcts.getActionProb(EMPTY) == pytest.approx([1 / 9] * 9 + [0])
    assert "probability 0" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"numMCTSSims": -1},
        {"numMCTSSims": 2.5},
        {"cpuct": np.nan},
        {"batched": "yes"},
        {"epsilon": 0.2},
    ],
)
def test_bad_args_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        new_search(**options).getActionProb(EMPTY)


def test_a_net_cannot_search_the_graph_that_is_asking_it():
    mcts = new_search()
    mcts.nnet.predict = mcts.getActionProb
    with pytest.raises(RuntimeError, match="busy"):
        mcts.getActionProb(EMPTY)


def test_a_game_that_rolls_dice_is_refused():
    class Dice(Pile):
        def getNextState(self, board, player, action):
            return np.array([np.random.randint(3, 14), 0]), -player

    np.random.seed(0)
    with pytest.raises(pymcts.GameError, match="at random"):
        new_search(game=Dice()).getActionProb(np.array([14, 0]))


@pytest.mark.parametrize("make", [lambda _: np.random, np.random.default_rng, random.Random])
def test_dice_that_roll_late_or_from_the_games_own_generator_are_refused(make):
    class LateDice(Pile):
        rng = None

        def getNextState(self, board, player, action):
            drop = 1 + action + (board[0] < 150 and self.rng.random() < 0.5)
            return np.array([max(board[0] - drop, 0), 0]), -player

    game = LateDice()
    game.rng = make(0)
    mcts = new_search(game=game)
    with pytest.raises(pymcts.GameError, match="at random"):  # noqa: PT012
        for pile in range(400, 20, -20):
            mcts.getActionProb(np.array([pile, 0]))


def test_batched_mode_sends_several_leaves_and_keeps_the_budget():
    mcts = new_search(BatchNet, 400, batched=True)
    mcts.getActionProb(EMPTY)
    assert sum(root_counts(mcts, EMPTY)) == 399
    assert max(map(len, mcts.nnet.batches)) >= 8
    assert max(Counter(board for batch in mcts.nnet.batches for board in batch).values()) == 1


def test_batched_mode_stays_exact_with_a_net_that_cannot_batch():
    mcts = new_search(MockNet, 200, batched=True)
    with pytest.warns(UserWarning, match="predict_batch"):
        mcts.getActionProb(EMPTY)
    assert root_counts(mcts, EMPTY) == [0, 3, 34, 88, 6, 39, 1, 16, 12, 0]


def test_torch_module_stands_in_for_predict_and_follows_its_weights():
    game = TicTacToe()
    net = TorchNet(game)
    for _ in range(2):
        mcts, net.asked = MCTS(game, net, args(100)), []
        mcts.getActionProb(EMPTY)
        assert root_counts(mcts, EMPTY) == PlainSearch(game, net).counts(EMPTY, 100)
        assert 0 < len(net.asked) < 12
        net.nnet.layers[3].weight.data.mul_(-3)


def test_predict_is_used_from_the_moment_that_it_differs_from_the_module():
    mcts = new_search(TorchNet, 20)
    mcts.getActionProb(EMPTY)
    original = id(mcts.nnet.nnet)  # A copy gets the hook too, so it must act on this one alone.
    mcts.nnet.nnet.register_forward_hook(
        lambda module, _, output: (output[0], output[1] + 0.5 * (id(module) == original))
    )
    mcts.args["numMCTSSims"] = 400
    with pytest.warns(UserWarning, match="differ from those of predict"):
        mcts.getActionProb(EMPTY)
    assert mcts.nnet.asked[-50:] == list(mcts.Ps)[-50:]


def test_nagibators_first_move_at_a_node_ignores_the_prior():
    np.random.seed(0)
    first_moves = Counter()
    for _ in range(1350):
        first_moves[new_search(MockNet, 2, epsilon=0).getActionProb(EMPTY).index(1)] += 1
    assert set(first_moves) == set(range(9))
    assert max(first_moves.values()) < 225


def test_nagibators_noise_is_drawn_anew_for_each_simulation():
    def counts(**options):
        np.random.seed(0)
        mcts = new_search(simulations=200, game=Pile(1000), **options)
        mcts.nnet.answer = lambda board: ([1, 0, 0], 0)
        mcts.getActionProb(np.array([1000, 0]))
        assert mcts.Ps["[1000, 0]"].tolist() == [1, 0, 0]
        return root_counts(mcts, np.array([1000, 0]))

    assert counts(epsilon=0)[0] >= 198
    # A single draw would put nearly all of its mass on one move.
    assert min(counts(epsilon=1, dirAlpha=0.01)) > 40
    assert counts(epsilon=0.25, dirAlpha=0.3) == counts(epsilon=0.25, dirAlpha=0.3)


def test_nagibators_callers_find_what_they_use(capsys):
    mcts = new_search(epsilon=0.25, dirAlpha=0.3)
    mcts.debug.folder = "anywhere"
    mcts.search(EMPTY, False)
    mcts.getActionProb(EMPTY)
    mcts.print_stats()
    assert f"{len(mcts.Ps)} evaluated" in capsys.readouterr().out


@pytest.mark.parametrize(("game", "symmetries"), [(TicTacToe(), 2), (Pile(again=1), 1)])
def test_adapter_makes_a_sound_game(game, symmetries):
    adapted = GameAdapter(game)
    assert pymcts.check_game(adapted, games=10).games == 10
    assert len(adapted.symmetries) == symmetries


def test_adapted_game_is_searched_with_the_wrappers_module_and_draws_are_0():
    game = GameAdapter(TicTacToe())
    state = game.initial_state()
    for action in (4, 0, 8):
        state = game.next_state(state, action)
    result = pymcts.MCTS(game, TorchNet(game.game).nnet, threads=1, seed=0).search(state)
    assert result.action in (2, 6)
    for action in (2, 1, 7, 3, 5, 6):
        state = game.next_state(state, action)
    assert (game.is_terminal(state), game.rewards(state)) == (True, (0, 0))
