"""The policy head for games whose actions move a piece."""

import numpy as np
import pytest
import torch
from training.tiny import run

import pymcts
from pymcts.games.chess import numbered_move
from pymcts.games.move_table import move_table, moves_pieces
from pymcts.games.playthrough import Playthrough
from pymcts.nn import make_model, save_model
from pymcts.nn.growth import grow
from pymcts.nn.runtimes.choice import choose_runtime
from pymcts.nn.runtimes.native import NativeTraining
from pymcts.nn.spec import ModelSpec
from pymcts.training.recipes import recipe_for

CHESS = pymcts.make_game("chess")


class Pawns(pymcts.Game):
    """Breakthrough on 4 rows of 3. Each seat sees the board from its own side."""

    num_actions, observation_shape = 36, (2, 4, 3)
    grid_spec = pymcts.GridSpec(4, 3)

    def initial_state(self):
        return "XXX......OOO", 0

    def action_cells(self, state, action):
        origin, turn = divmod(action, 3)
        cells = origin, origin + 2 + turn
        return tuple(11 - cell for cell in cells) if state[1] else cells

    def legal_actions(self, state):
        cells, own = state[0][:: 1 - 2 * state[1]], "XO"[state[1]]
        return [
            3 * origin + turn
            for origin in range(9)
            for turn in range(3)
            if cells[origin] == own and 0 <= origin % 3 + turn - 1 < 3
            if cells[origin + 2 + turn] in ("." if turn == 1 else "." + "OX"[state[1]])
        ]

    def next_state(self, state, action):
        cells, (origin, target) = list(state[0]), self.action_cells(state, action)
        cells[origin], cells[target] = ".", cells[origin]
        return "".join(cells), 1 - state[1]

    def player(self, state):
        return state[1]

    def is_terminal(self, state):
        return "O" in state[0][:3] or "X" in state[0][9:] or not self.legal_actions(state)

    def rewards(self, state):
        return [self.is_terminal(state) * (-1 if seat == state[1] else 1) for seat in (0, 1)]

    def grid_cells(self, state):
        return state[0]

    def observe(self, state):
        cells = np.array(list(state[0][:: 1 - 2 * state[1]])).reshape(4, 3)
        return np.array([cells == side for side in ("OX" if state[1] else "XO")], np.float32)


class Unturned(Pawns):
    """Its actions are from the mover's side, but its observations are not."""

    def observe(self, state):
        return super().observe((state[0], 0))


def test_the_table_is_in_the_observations_cells():
    table = move_table(Pawns())
    assert [table[action][1:] for action in (1, 2, 12)] == [[0, 3], [0, 4], [4, 6]]
    assert table[0] == table[35] == []  # which would leave the board
    assert len({move[0] for move in table if move}) == 3
    assert table[1][0] == table[13][0] != table[2][0]


def test_chess_shares_a_kind_between_like_moves_and_tells_promotions_apart():
    table = move_table(CHESS)
    knights = [table[numbered_move(0, origin, origin + 17, "n")] for origin in (1, 6)]
    assert knights == [[knights[0][0], 1, 18], [knights[0][0], 6, 23]]
    assert len({table[numbered_move(0, 52, 60, piece)][0] for piece in "nqrb"}) == 4
    assert sum(map(bool, table)) > 0.99 * len(table)


def test_only_a_game_of_fixed_moves_gets_the_recipe():
    assert [recipe_for(game, "own") for game in (Pawns(), Unturned())] == ["moving", "duel"]
    assert not moves_pieces(pymcts.make_game("othello"))
    with pytest.raises(ValueError, match="an origin and a target"):
        make_model(Unturned(), policy_head="moves")


@pytest.mark.parametrize("name", ["chess", "checkers"])
def test_every_runtime_and_a_grown_net_give_the_modules_priors(tmp_path, name):
    game = pymcts.make_game(name)
    model, larger = (make_model(game, policy_head="moves", channels=n).eval() for n in (16, 24))
    grow(model, larger)
    assert choose_runtime(model, game, training=True).runtime == "native"
    save_model(model, tmp_path / "net.safetensors")
    line = Playthrough.start(game)
    line = line.after(line.options()[3])
    logits = model(torch.tensor(np.array(game.observe(line.state)))[None])[0][0, line.options()]
    stored = pymcts.arena.make_player(str(tmp_path / "net.safetensors"), game).evaluator
    for net in model, larger, stored:
        priors = pymcts.MCTS(game, net, pymcts.SearchConfig(0)).search(line.state).priors
        assert priors[line.options()] == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)


@pytest.mark.parametrize("legal_share", [0.02, 1])
def test_the_native_gradients_are_torchs(legal_share):
    torch.manual_seed(0)
    model = make_model(CHESS, policy_head="moves", blocks=1, channels=24)
    planes, weights = torch.rand(40, *CHESS.observation_shape), torch.randn(40, CHESS.num_actions)
    weights *= torch.rand_like(weights) < legal_share

    def gradients(net):
        logits, values = net(planes)
        return torch.autograd.grad((logits * weights).sum() + values.sum(), [*model.parameters()])

    native = gradients(NativeTraining(model, lambda: 1))
    for found, expected in zip(native, gradients(model.net), strict=True):
        assert (found - expected).norm() <= 1e-3 * expected.norm()


def test_a_run_keeps_its_table_and_hands_it_on(tmp_path, monkeypatch):
    run(tmp_path / "first", 1, game=Pawns())
    table = pymcts.load_model(tmp_path / "first").spec.moves
    monkeypatch.setattr("pymcts.nn.spec.move_table", lambda _: table[::-1])
    run(tmp_path / "first", 2, game=Pawns())
    run(tmp_path / "second", 1, game=Pawns(), init=tmp_path / "first")
    assert table == move_table(Pawns()) == pymcts.load_model(tmp_path / "second").spec.moves


@pytest.mark.parametrize("move", [[0, 0], [0, 0, 12], [-1, 0, 0], [10**9, 0, 0]])
def test_a_damaged_table_is_refused(move):
    with pytest.raises(ValueError, match="no kind with two cells"):
        ModelSpec.of(Pawns(), "own", net={"policy_head": "moves"}, moves=[move] * 36)
