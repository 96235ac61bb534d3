import copy

import numpy as np
import pytest
from compat.general import mock_answer
from compat.gomoku import (
    ArrayNet,
    Board,
    PlainNode,
    SlapBoard,
    TorchNet,
    played,
    policy,
    root_visits,
    slap_policy,
)

import pymcts
from pymcts.compat.alphazero_gomoku import MCTS, MCTSPlayer, PureMCTSPlayer
from pymcts.compat.alphazero_gomoku.native import find_native_rules
from pymcts.games.native import NativeGame

THREAT = [7, 30, 8, 31, 9, 24]  # The first player wins at 6 or 10.


def mock(board):
    own, other = board.planes()[:2]
    priors, value = mock_answer(own - other, 9)
    return zip(board.availables, priors[board.availables], strict=True), value


def slap_mock(board, noise=0):
    return mock(board)


@pytest.mark.parametrize(
    ("callback", "playouts", "selfplay", "counts"),
    [
        (mock, 25, 0, [0, 1, 3, 4, 5, 8, 0, 1, 2]),
        (mock, 200, 0, [0, 10, 21, 32, 37, 53, 1, 12, 33]),
        (slap_mock, 25, 1, [0, 1, 3, 4, 5, 8, 0, 1, 2]),
        (slap_mock, 25, 0, [0, 1, 2, 4, 5, 8, 0, 1, 2]),
    ],
)
def test_counts_are_the_originals(callback, playouts, selfplay, counts):
    mcts = MCTS(callback, 5, playouts, selfplay)
    moves, probabilities = mcts.get_move_probs(Board(3, 3, 3), temp=1)
    assert moves == tuple(range(9))
    assert probabilities * sum(counts) == pytest.approx(counts, abs=1e-8)
    assert list(root_visits(mcts).values()) == counts


class ExactLines(Board):
    def wins(self):
        return self.longest_line() == self.n_in_row


class FirstPlayerExact(Board):
    def wins(self):
        return super().wins() if self.current_player == 1 else ExactLines.wins(self)


class Misere(Board):
    def game_end(self):
        ended, winner = super().game_end()
        return ended, winner if winner == -1 else 3 - winner


class Gravity(Board):
    def init_board(self, start_player=0):
        super().init_board(start_player)
        del self.availables[self.width :]

    def do_move(self, move):
        super().do_move(move)
        if move + self.width < self.width * self.height:
            self.availables.append(move + self.width)


class Captures(Board):
    def do_move(self, move):
        super().do_move(move)
        owners = [self.states.get(move + step) for step in range(4)]
        if owners[0] == owners[3] != owners[1] == owners[2] is not None:
            for cell in (move + 1, move + 2):
                del self.states[cell]
                self.availables.append(cell)


@pytest.mark.parametrize("board", [Board(), SlapBoard(), Board(7, 5, 3), Board(15, 15, 5)])
def test_standard_boards_get_the_native_rules(board):
    assert find_native_rules(board) is not None


@pytest.mark.parametrize("kind", [ExactLines, FirstPlayerExact, Misere, Gravity, Captures])
def test_changed_rules_are_noticed(kind):
    assert find_native_rules(kind(9, 9, 5)) is None


def test_standard_boards_are_searched_by_the_native_game():
    mcts = MCTS(policy, n_playout=5)
    mcts.get_move_probs(played(THREAT))
    assert isinstance(mcts._tree.game, NativeGame)


@pytest.mark.parametrize(
    "board", [Board(5, 4, 3), Misere(4, 4, 3), Gravity(4, 4, 3)], ids=lambda b: type(b).__name__
)
@pytest.mark.parametrize("start", [0, 1])
def test_whole_games_with_a_kept_tree_are_exact(board, start):
    board.init_board(start)
    mcts, plain = MCTS(policy, n_playout=40), PlainNode()
    while not board.game_end()[0]:
        moves, probabilities = mcts.get_move_probs(board)
        expected = plain.search(board, policy, 40)
        assert list(root_visits(mcts).items()) == list(expected.items())
        assert pytest.approx(plain.q) == mcts._root._Q
        board.do_move(move := moves[probabilities.argmax()])
        mcts.update_with_move(move)
        plain = plain.children[move]


def test_ties_and_choice_of_moves_follow_the_callback():
    def backwards(board):
        return [(move, 0.1) for move in board.availables[:-6:-1]], 0

    mcts = MCTS(backwards, n_playout=60)
    assert mcts.get_move_probs(Board())[0] == (35, 34, 33, 32, 31)
    assert root_visits(mcts) == PlainNode().search(Board(), backwards, 60)


def test_stones_placed_by_hand_are_searched_by_the_boards_rules():
    board = Board()
    for move in (7, 8, 9):
        board.do_move(move)
        board.current_player = 1
    mcts = MCTS(policy, n_playout=80)
    mcts.get_move_probs(board)
    assert root_visits(mcts) == PlainNode().search(board, policy, 80)


def test_callback_gets_a_true_copy_of_each_unfinished_leaf():
    def spoiler(board):
        assert not board.game_end()[0]
        assert board.planes().tolist() == played(board.states).planes().tolist()
        pairs, value = policy(board)
        pairs = list(pairs)
        board.init_board()
        return pairs, value

    board, mcts = played(THREAT), MCTS(spoiler, n_playout=100)
    mcts.get_move_probs(board)
    assert list(board.states) == THREAT
    assert root_visits(mcts) == PlainNode().search(board, policy, 100)


def test_slap_refreshes_the_kept_root_with_noise_in_self_play():
    noise, board, plain = (0.1, 0.4), SlapBoard(), PlainNode()
    player = MCTSPlayer(slap_policy, 5, 50, 1, noise, explore=0)
    np.random.seed(0)
    for _ in range(5):
        move, probabilities = player.get_action(board, temp=1, return_prob=1)
        plain.evaluate(*slap_policy(board, noise))
        counts = np.array(list(plain.search(board, slap_policy, 49).values()))
        assert probabilities[board.availables] == pytest.approx(counts / counts.sum(), abs=1e-9)
        board.do_move(move)
        plain = plain.children[move]


@pytest.mark.parametrize(("callback", "keeps"), [(policy, False), (slap_policy, True)])
def test_only_slap_keeps_its_tree_in_play(callback, keeps):
    player = MCTSPlayer(callback, n_playout=100)
    player.get_action(Board())
    assert (player.mcts._root._n_visits > 0) == keeps


def test_self_play_draws_the_noise_and_then_the_move():
    np.random.seed(3)
    move, probabilities = MCTSPlayer(policy, 5, 30, 1).get_action(Board(), 1, return_prob=1)
    np.random.seed(3)
    mixed = 0.75 * probabilities + 0.25 * np.random.dirichlet([0.3] * 36)
    assert move == np.random.choice(36, p=mixed)
    assert probabilities.min() < 1e-9


def test_a_tree_from_another_game_is_dropped():
    player = MCTSPlayer(slap_policy, n_playout=100)
    player.get_action(played([0]))
    board = played([max(root_visits(player.mcts), key=root_visits(player.mcts).get)])
    fresh = MCTSPlayer(slap_policy, n_playout=100).get_action(board, 1, 1)[1]
    assert player.get_action(board, 1, 1)[1].tolist() == fresh.tolist()


@pytest.mark.parametrize("temperature", [0, 1e-320])
def test_temperature_0_shares_the_mass_among_the_leaders(temperature):
    _, probabilities = MCTS(mock, 5, 25).get_move_probs(Board(3, 3, 3), temperature)
    assert probabilities.tolist() == [0, 0, 0, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize("callback", [policy, slap_policy])
@pytest.mark.parametrize("playouts", [0, 1])
def test_the_smallest_budgets_give_a_legal_move(callback, playouts):
    assert MCTSPlayer(callback, n_playout=playouts).get_action(played([0, 1])) in range(2, 36)


@pytest.mark.parametrize("player", [MCTSPlayer(policy), PureMCTSPlayer()])
def test_a_finished_game_is_refused_and_a_full_board_gives_none(player):
    with pytest.raises(ValueError, match="game is over"):
        player.get_action(played([*THREAT, 6]))
    assert player.get_action(played([0, 1, 2, 4, 3, 5, 7, 6, 8], Board(3, 3, 3))) is None


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (([(1, np.nan)], 0), "NaN"),
        (([(1, 1)], np.inf), "value inf"),
        (([(1, -0.5)], 0), "logarithms"),
        (([], 0), "at least one"),
        (([1, 2], 0), "at least one"),
        (([(0, 1)], 0), "illegal"),
        (([(1, 1), (1, 1)], 0), "twice"),
        (([(36, 1)], 0), "no cell"),
        (([(1.5, 1)], 0), "no cell"),
        (0.5, "a policy and a value"),
    ],
)
def test_a_faulty_reply_is_named_and_spoils_nothing(reply, message):
    mcts, board = MCTS(lambda board: reply, n_playout=20), played([0])
    with pytest.raises(pymcts.EvaluatorError, match=message):
        mcts.get_move_probs(board)
    mcts._policy = policy
    mcts.get_move_probs(board)
    assert root_visits(mcts) == PlainNode().search(board, policy, 20)


def test_noise_needs_a_callback_that_adds_it():
    with pytest.raises(ValueError, match="noise"):
        MCTSPlayer(policy, noise=(0.1, 0.4))


def test_a_used_player_can_be_copied():
    player = MCTSPlayer(policy, n_playout=20, is_selfplay=1)
    player.set_player_ind(2)
    player.get_action(Board())
    assert str(copy.deepcopy(player)) == "MCTS 2"


@pytest.mark.parametrize("kind", [Board, SlapBoard, ExactLines])
@pytest.mark.parametrize("net", [ArrayNet, TorchNet])
def test_batched_mode_finds_the_net_behind_the_callback(net, kind):
    net, board = net(), played(THREAT[:2], kind())
    mcts = MCTS(net.policy_value_fn, n_playout=120, batched=True)
    mcts.get_move_probs(board)
    visits = root_visits(mcts)
    assert sum(visits.values()) == 119
    assert net.batches.count(1) < 30
    # The priors below the root came from the engine's planes.
    move = max(visits, key=visits.get)
    priors = np.array([prior for _, prior in net.policy_value_fn(played([move], board))[0]])
    found = [child._P for child in mcts._root._children[move]._children.values()]
    assert found == pytest.approx(priors / priors.sum(), rel=1e-3)


@pytest.mark.parametrize("net", [ArrayNet, TorchNet])
def test_batched_mode_follows_new_weights(net):
    def visits(mcts):
        mcts.update_with_move(-1)
        mcts.get_move_probs(Board())
        return root_visits(mcts)

    net = net()
    mcts = MCTS(net.policy_value_fn, n_playout=60, batched=True)
    before = visits(mcts)
    net.module.val_fc2.weight.data.mul_(-200)
    assert before != visits(mcts) == visits(MCTS(net.policy_value_fn, n_playout=60, batched=True))


class Pruning(TorchNet):
    def policy_value_fn(self, board):
        pairs, value = super().policy_value_fn(board)
        return list(pairs)[:5], value


@pytest.mark.parametrize(
    ("callback", "net", "reason"),
    [
        (policy, None, "not the unchanged one"),
        (policy, TorchNet().module, "answers differ"),
        (policy, TorchNet(5).module, "fails on a stack"),
        (Pruning().policy_value_fn, TorchNet().module, "answers differ"),
    ],
)
def test_batched_mode_warns_once_and_stays_exact_without_a_matching_net(callback, net, reason):
    mcts = MCTS(callback, n_playout=20, batched=True, net=net)
    with pytest.warns(UserWarning, match=f"{reason}.*net=") as caught:
        [mcts.get_move_probs(Board()) for _ in range(2)]
    assert len(caught) == 1
    assert root_visits(mcts) == PlainNode().search(Board(), callback, 40)


@pytest.mark.parametrize(("kind", "wins"), [(Board, True), (Misere, False)])
def test_pure_player_follows_the_boards_rules(kind, wins):
    np.random.seed(0)
    board = played([0, 3, 1, 4], kind(3, 3, 3))
    assert (PureMCTSPlayer(n_playout=150).get_action(board) == 2) == wins


def test_pure_player_repeats_itself_under_numpys_seed():
    def moves():
        np.random.seed(0)
        return [PureMCTSPlayer(n_playout=100).get_action(Board()) for _ in range(6)]

    assert moves() == moves()
    assert len(set(moves())) > 1
