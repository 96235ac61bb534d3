"""A shortcut is taken only for an original's own code, or with a net that the user names."""

import importlib.util
import logging
import types
import warnings

import numpy as np
import pytest
from compat import general
from compat.gomoku import ArrayNet, Board, PlainNode, TorchNet, played, policy, root_visits

from pymcts.compat import alpha_zero_general
from pymcts.compat.alphazero_gomoku import MCTS, MCTSPlayer, PureMCTSPlayer
from pymcts.compat.alphazero_gomoku.native import find_native_rules
from pymcts.compat.fingerprints import fingerprint

OPENING = [7, 30, 8, 31, 20, 24]
FORBIDDEN = 9
SOURCE = """
def double(x):
    return 2 * x

class Rules:
    def ends(self, x):
        return self.wins(double(x))

    def wins(self, x):
        return x > 4
"""


def rules_in(path, source):
    path.write_text(source, newline="")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Rules()


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("return x > 4", '"""Said otherwise."""\n        return (x>4)  # too', True),
        ("class Rules:", "class Rules:\n    def show(self): print(self)\n", True),
        ("\n", "\r\n", True),
        ("    ", "\t", True),
        ("x > 4", "x > 4.0", False),
        ("x > 4", "x > 4 and x != 1234", False),
        ("2 * x", "3 * x", False),
        ("    def wins", "    @staticmethod\n    def wins", False),
    ],
)
def test_fingerprint_follows_the_code_that_runs_and_nothing_else(tmp_path, old, new, same):
    first = fingerprint(rules_in(tmp_path / "first.py", SOURCE).ends)
    second = fingerprint(rules_in(tmp_path / "second.py", SOURCE.replace(old, new)).ends)
    assert first is not None
    assert (first == second) == same


def test_fingerprint_is_the_same_in_every_version_of_python(tmp_path):
    assert fingerprint(rules_in(tmp_path / "rules.py", SOURCE).ends) == "acc222aac54731e6"


def test_a_file_that_changed_after_its_import_vouches_for_nothing(tmp_path):
    rules = rules_in(tmp_path / "rules.py", SOURCE.replace("x > 4", "x > 1234"))
    (tmp_path / "rules.py").write_text(SOURCE)
    assert fingerprint(rules.ends) is None


def test_code_without_source_has_no_fingerprint():
    scope = {}
    exec("\n" * 50 + SOURCE, scope)  # On other lines, so that no cached source applies.
    assert fingerprint(scope["Rules"]().ends) is None


def end_with_a_forbidden_move(board):
    if list(board.states) == [*OPENING, FORBIDDEN]:
        return True, board.current_player
    return Board.game_end(board)


class Forbidding(Board):
    game_end = end_with_a_forbidden_move


class RareWin(Board):
    def longest_line(self):
        return 4 if list(self.states) == [*OPENING, FORBIDDEN] else super().longest_line()


def patched_board():
    board = Board()
    board.game_end = types.MethodType(end_with_a_forbidden_move, board)
    return board


class Shortening(Board):
    @property
    def n_in_row(self):
        return 3 if list(self.states) == [*OPENING, FORBIDDEN] else 4

    @n_in_row.setter
    def n_in_row(self, _): ...


class Hooked(Board):
    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name == "last_move":
            super().__setattr__("n_in_row", 3 if list(self.states) == [*OPENING, FORBIDDEN] else 4)


@pytest.mark.parametrize("make", [Forbidding, RareWin, patched_board, Shortening, Hooked])
def test_a_rule_that_applies_in_one_position_is_followed(make):
    def spread(board):
        return [(move, 0.25) for move in (0, FORBIDDEN, 1, 2) if move in board.availables], 0

    def wide(board):
        return spread(board) if len(board.states) == len(OPENING) else policy(board)

    board, mcts = played(OPENING, make()), MCTS(wide, n_playout=60)
    mcts.get_move_probs(board)
    assert find_native_rules(board) is None
    assert root_visits(mcts) == PlainNode().search(board, wide, 60)
    assert root_visits(mcts) != PlainNode().search(played(OPENING), wide, 60)


def test_a_class_patched_between_moves_loses_its_native_tree(monkeypatch):
    mcts, board = MCTS(policy, n_playout=30), played(OPENING)
    mcts.get_move_probs(board)
    monkeypatch.setattr(Board, "wins", lambda board: len(board.states) > len(OPENING))
    mcts.get_move_probs(board)
    assert root_visits(mcts) == PlainNode().search(board, policy, 30)


def test_a_subclass_that_leaves_the_rules_alone_keeps_the_native_game():
    class Named(Board):
        def __str__(self):
            return "mine"

    class OtherPlanes(Board):
        def current_state(self):
            return super().current_state() * (self.last_move != 35)

    assert find_native_rules(Named()).has_planes
    assert not find_native_rules(OtherPlanes()).has_planes
    assert not find_native_rules(Board(7, 5, 3)).has_planes


def test_pure_player_says_once_that_it_lacks_the_native_game(caplog):
    class Own(Forbidding): ...

    with caplog.at_level(logging.WARNING):
        for board in Board(), Own(), Own():
            PureMCTSPlayer(n_playout=3).get_action(board)
    assert ["This Own is searched by its own" in line for line in caplog.messages] == [True]


class Booked(TorchNet):
    def policy_value_fn(self, board):
        pairs, value = super().policy_value_fn(board)
        return pairs, -1 if list(board.states) == [*OPENING, FORBIDDEN] else value


def test_a_callback_with_one_special_case_is_not_replaced_by_its_net():
    callback, board = Booked().policy_value_fn, played(OPENING)
    batched, exact = MCTS(callback, n_playout=60, batched=True), MCTS(callback, n_playout=60)
    with pytest.warns(UserWarning, match="not the unchanged one"):
        batched.get_move_probs(board)
    exact.get_move_probs(board)
    assert root_visits(batched) == root_visits(exact)


def test_batches_that_differ_from_the_callback_are_not_used():
    class Mirrored(ArrayNet):
        def policy_value_fn(self, board):
            priors, values = self.policy_value([board.current_state()[..., ::-1]])
            return zip(board.availables, priors[0, board.availables], strict=True), values[0, 0]

    net = Mirrored()
    mcts = MCTS(net.policy_value_fn, n_playout=20, batched=True, net=net.policy_value)
    with pytest.warns(UserWarning, match="answers differ"):
        mcts.get_move_probs(Board())
    assert max(net.batches[-20:]) == 1


@pytest.mark.filterwarnings("error:batched mode is off")
@pytest.mark.parametrize("attribute", ["module", "policy_value"])
def test_any_callback_is_batched_with_a_named_net(attribute):
    def visits(callback, **options):
        player = MCTSPlayer(callback, n_playout=120, batched=True, **options)
        return player.get_action(played(OPENING), temp=1, return_prob=1)[1]

    net = TorchNet()
    named = visits(lambda board: net.policy_value_fn(board), net=getattr(net, attribute))
    assert net.batches.count(1) < 30
    assert named == pytest.approx(visits(net.policy_value_fn))


def test_a_cc_fn_of_the_users_own_is_not_replaced():
    net = TorchNet()
    net.cc_fn = np.negative
    with pytest.warns(UserWarning, match="its cc_fn"):
        MCTS(net.policy_value_fn, n_playout=5, batched=True).get_move_probs(Board())


def test_a_net_that_is_named_wrongly_is_refused():
    with pytest.raises(TypeError, match="net must be a torch module"):
        MCTS(policy, net=TorchNet())
    game = general.TicTacToe()
    net = general.TorchNet(game)
    for name in "model", net.nnet:
        net.predict_module = name
        with pytest.raises(TypeError, match="predict_module must be the name"):
            alpha_zero_general.MCTS(game, net, general.args()).getActionProb(game.getInitBoard())


def test_batched_mode_follows_a_module_that_replaces_the_old_one():
    net = TorchNet()
    mcts = MCTS(net.policy_value_fn, n_playout=20, batched=True)
    mcts.get_move_probs(Board())
    net.module, calls = TorchNet().module, []
    net.policy_value_net = net.module
    net.policy_value_net.register_forward_hook(lambda _, planes, __: calls.append(len(planes[0])))
    mcts._n_playout = 120
    mcts.get_move_probs(played([0]))
    assert max(calls) > 4


class Tablebase(general.TorchNet):
    def answer(self, board):
        policy, value = super().answer(board)
        return policy, value - 1 if np.count_nonzero(board) == 3 else value


@pytest.mark.parametrize("on_the_instance", [False, True])
def test_a_predict_with_special_cases_is_asked_about_every_position(on_the_instance):
    game = general.TicTacToe()
    net = known = Tablebase(game)
    if on_the_instance:
        net = general.TorchNet(game)
        net.predict = known.predict
    mcts = alpha_zero_general.MCTS(game, net, general.args(100))
    mcts.getActionProb(game.getInitBoard())
    assert known.asked == list(mcts.Ps)


@pytest.mark.filterwarnings("error:.*one board at a time")
@pytest.mark.parametrize("batched", [False, True])
def test_a_named_module_replaces_an_edited_predict(batched):
    class Edited(general.TorchNet):
        predict_module = "nnet"

        def predict(self, board):
            return super().predict(board.copy())

    game = general.TicTacToe()
    counts, board = [], game.getInitBoard()
    for net in Edited(game), general.TorchNet(game):
        mcts = alpha_zero_general.MCTS(game, net, general.args(100, batched=batched))
        mcts.getActionProb(board)
        counts.append(general.root_counts(mcts, board))
        assert 8 <= len(net.asked) < 15
    assert counts[0] == counts[1]


def test_an_override_that_cannot_be_honoured_is_refused():
    class OwnSearch(alpha_zero_general.MCTS):
        def search(self, board): ...

    class OwnPlayout(MCTS):
        def _playout(self, state): ...

    game = general.TicTacToe()
    arguments = game, general.Net(game), general.args(2)
    with pytest.raises(TypeError, match="OwnSearch has its own search, which would be ignored"):
        OwnSearch(*arguments).getActionProb(game.getInitBoard())
    with pytest.raises(TypeError, match="OwnPlayout has its own _playout"):
        OwnPlayout(policy)
    with warnings.catch_warnings(action="error"):
        alpha_zero_general.MCTS(*arguments).getActionProb(game.getInitBoard())
        MCTS(policy)
