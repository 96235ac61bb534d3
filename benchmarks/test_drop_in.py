"""The drop-ins against their originals, with the same nets, in simulations a second.

    pytest benchmarks/test_drop_in.py --alpha-zero-general CHECKOUT --alphazero-gomoku CHECKOUT

Each original runs with one torch thread and with all of them, and the better counts. The tests
named `test_real_` check what only the real code can show: equal counts, and known fingerprints.
"""

import functools
import importlib
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import pymcts
from pymcts.compat import alpha_zero_general, alphazero_gomoku
from pymcts.compat.alphazero_gomoku.native import find_native_rules
from pymcts.nn.networks import ResidualNet
from pymcts.nn.spec import NetConfig, Sizes

THREADS = torch.get_num_threads()

pytestmark = pytest.mark.filterwarnings("ignore:Implicit dimension choice")


@pytest.fixture
def checkout(request, monkeypatch):
    """Puts the project that an option names on the import path."""

    def use(option):
        if not (path := request.config.getoption(option)):
            pytest.skip(f"needs {option} CHECKOUT")
        monkeypatch.syspath_prepend(path)
        return Path(path)

    return use


@pytest.fixture
def speed_up(race, target):
    """Races `original` against each of `ours`, given with its target."""

    def on_threads(count, work):
        torch.set_num_threads(count)
        np.random.seed(0)
        try:
            return work()
        finally:
            torch.set_num_threads(THREADS)

    def run(original, ours, rounds=2):
        theirs = {
            f"original x{n}": functools.partial(on_threads, n, original) for n in (1, THREADS)
        }
        mine = {name: functools.partial(on_threads, THREADS, ours[name][0]) for name in ours}
        rates = race(theirs | mine, rounds)
        best = max(rates[name] for name in theirs)
        for name, (_, least) in ours.items():
            target(rates[name] / best, least, {name: rates[name], "original": best})

    return run


def residual_net(planes):
    torch.manual_seed(0)
    return ResidualNet(NetConfig(blocks=3, channels=32), Sizes((planes, 6, 7), 7)).eval()


class BoardNet(torch.nn.Module):
    """The 3x32 net in the form that alpha-zero-general's wrapper expects."""

    def __init__(self):
        super().__init__()
        self.net = residual_net(1)

    def forward(self, boards):
        logits, values = self.net(boards.unsqueeze(1))
        return logits.log_softmax(1), values


@pytest.fixture
def connect4(checkout, monkeypatch):
    """The checkout's game, its torch wrapper round the 3x32 net, and its type of `args`."""
    checkout("--alpha-zero-general")
    pytest.importorskip("tqdm", reason="alpha-zero-general needs tqdm")
    monkeypatch.setattr(np, "int", int, raising=False)  # The checkout predates NumPy 2.

    class Game(importlib.import_module("connect4.Connect4Game").Connect4Game):
        def stringRepresentation(self, board):  # noqa: N802
            return board.tobytes()

    class Wrapper(importlib.import_module("othello.pytorch.NNet").NNetWrapper):
        def __init__(self, game):
            self.nnet = BoardNet()
            self.board_x, self.board_y = game.getBoardSize()

    return Game(), Wrapper(Game()), importlib.import_module("utils").dotdict


@pytest.mark.filterwarnings("error:.*one board at a time")
def test_real_alpha_zero_general_gives_equal_counts_and_is_recognised(connect4):
    game, nnet, dotdict = connect4
    kinds = importlib.import_module("MCTS").MCTS, alpha_zero_general.MCTS
    theirs, ours = (kind(game, nnet, dotdict(numMCTSSims=100, cpuct=1)) for kind in kinds)
    board = game.getInitBoard()
    for _ in range(6):
        shares = theirs.getActionProb(board)
        assert ours.getActionProb(board) == pytest.approx(shares)
        board = game.getCanonicalForm(*game.getNextState(board, 1, np.argmax(shares)))
    batched = dotdict(numMCTSSims=100, cpuct=1, batched=True)
    alpha_zero_general.MCTS(game, nnet, batched).getActionProb(board)


def test_alpha_zero_general_search(connect4, speed_up):
    game, nnet, dotdict = connect4

    def play(kind, **options):
        mcts = kind(game, nnet, dotdict(numMCTSSims=200, cpuct=1, **options))
        board, moves = game.getInitBoard(), 0
        while moves < 12 and game.getGameEnded(board, 1) == 0:
            action = np.argmax(mcts.getActionProb(board, temp=0))
            board, moves = game.getCanonicalForm(*game.getNextState(board, 1, action)), moves + 1
        return 200 * moves

    speed_up(
        lambda: play(importlib.import_module("MCTS").MCTS),
        {
            "exact": (lambda: play(alpha_zero_general.MCTS), 1.2),
            "batched": (lambda: play(alpha_zero_general.MCTS, batched=True), 1.2),
        },
    )


def test_alpha_zero_general_self_play(connect4, speed_up):
    """At the original's defaults: 25 simulations, and 100 episodes side by side."""
    game, nnet, dotdict = connect4
    args = dotdict(numMCTSSims=25, cpuct=1, tempThreshold=15)

    def original():  # Its episodes share nothing, so a few give its rate.
        coach, examples = importlib.import_module("Coach").Coach(game, nnet, args), []
        for _ in range(6):
            coach.mcts = type(coach.mcts)(game, nnet, args)
            examples += coach.executeEpisode()
        return 25 * len(examples) / 2

    def ours():
        episodes = alpha_zero_general.Coach(game, nnet, args).executeEpisodes(100)
        return 25 * sum(map(len, episodes)) / 2

    speed_up(original, {"Coach": (ours, 3)}, rounds=1)


@pytest.fixture
def gomoku(checkout):
    """Positions from one game on 8x8, and the shipped net in the checkout's torch class."""
    path = checkout("--alphazero-gomoku")
    net = importlib.import_module("policy_value_net_pytorch").PolicyValueNet(8, 8)
    shipped = pymcts.load_model(path / "best_policy_8_8_5.model")
    net.policy_value_net.load_state_dict(shipped.net.state_dict())
    np.random.seed(0)
    game = importlib.import_module("game").Game(importlib.import_module("game").Board())
    player = alphazero_gomoku.MCTSPlayer(net.policy_value_fn, n_playout=50)
    game.start_play(player, alphazero_gomoku.MCTSPlayer(net.policy_value_fn, n_playout=50), 0, 0)
    return game.board, list(game.board.states), net


@pytest.mark.filterwarnings("error:batched mode is off")
def test_real_alphazero_gomoku_gives_equal_counts_and_is_recognised(gomoku):
    board, moves, net = gomoku
    kinds = importlib.import_module("mcts_alphaZero").MCTSPlayer, alphazero_gomoku.MCTSPlayer
    players = [kind(net.policy_value_fn, n_playout=100) for kind in kinds]
    board.init_board()
    for move in moves[:6]:
        theirs, ours = (each.get_action(board, temp=1, return_prob=1)[1] for each in players)
        assert ours == pytest.approx(theirs)
        board.do_move(move)
    assert find_native_rules(board).has_planes
    alphazero_gomoku.MCTSPlayer(net.policy_value_fn, n_playout=100, batched=True).get_action(board)


def one_sides_moves(gomoku, player, playouts, most):
    board, moves, _ = gomoku
    board.init_board()
    for ply, move in enumerate(moves[: 2 * most]):
        if ply % 2 == 0:
            player.get_action(board)
        board.do_move(move)
    return playouts * len(moves[: 2 * most : 2])


@pytest.mark.parametrize("playouts", [400, 2000])
def test_alphazero_gomoku_player(gomoku, speed_up, playouts):
    """Its trainer uses 400 playouts, and its player's default is 2,000."""

    def play(kind, **options):
        player = kind(gomoku[2].policy_value_fn, n_playout=playouts, **options)
        return one_sides_moves(gomoku, player, playouts, 10 if playouts == 400 else 3)

    speed_up(
        lambda: play(importlib.import_module("mcts_alphaZero").MCTSPlayer),
        {
            "exact": (lambda: play(alphazero_gomoku.MCTSPlayer), 1),
            "batched": (lambda: play(alphazero_gomoku.MCTSPlayer, batched=True), 6),
        },
        rounds=1,
    )


def test_alphazero_gomoku_pure_player(gomoku, speed_up):
    def play(kind):
        return one_sides_moves(gomoku, kind(n_playout=1000), 1000, 1)

    speed_up(
        lambda: play(importlib.import_module("mcts_pure").MCTSPlayer),
        {"exact": (lambda: play(alphazero_gomoku.PureMCTSPlayer), 6)},
        rounds=1,
    )


class CachedNetEvaluator:
    """What OpenSpiel's AlphaZero evaluator does: one call of the net for each observation."""

    def __init__(self, net):
        self.infer = functools.cache(lambda observation: self._infer(net, observation))

    def evaluate(self, state):
        value = self.infer(tuple(state.observation_tensor()))[1]
        return np.array([-value, value] if state.current_player() else [value, -value])

    def prior(self, state):
        actions = state.legal_actions()
        weights = np.exp(self.infer(tuple(state.observation_tensor()))[0][actions])
        return list(zip(actions, (weights / weights.sum()).tolist(), strict=True))

    @staticmethod
    def _infer(net, observation):
        with torch.inference_mode():
            logits, value = net(torch.from_numpy(np.array(observation, "f4")).view(1, 3, 6, 7))
        return logits[0].numpy(), value.item()


@pytest.fixture
def spiel():
    """Both modules, and a function that searches the positions of one game of Connect Four."""
    pyspiel = pytest.importorskip("pyspiel")
    game = pyspiel.load_game("connect_four")
    original = importlib.import_module("open_spiel.python.algorithms.mcts")

    def play(module, evaluator, **options):
        bot = module.MCTSBot(game, 2, 400, evaluator, True, np.random.RandomState(0), **options)
        state, rng, simulations = game.new_initial_state(), random.Random(1), 0
        while not state.is_terminal():
            simulations += bot.mcts_search(state).explore_count
            state.apply_action(rng.choice(state.legal_actions()))
        return simulations

    return original, importlib.import_module("pymcts.compat.openspiel"), play


def test_openspiel_bot_with_a_net(spiel, speed_up):
    original, ours, play = spiel
    play = functools.partial(play, child_selection_fn=original.SearchNode.puct_value)
    net = residual_net(3)
    speed_up(
        lambda: play(original, CachedNetEvaluator(net)),
        {
            "exact": (lambda: play(ours, net), 1),
            "batched": (lambda: play(ours, net, batched=True), 5),
        },
    )


def test_openspiel_bot_with_rollouts(spiel, speed_up):
    original, ours, play = spiel
    evaluator = original.RandomRolloutEvaluator(1, np.random.RandomState(0))
    speed_up(lambda: play(original, evaluator), {"exact": (lambda: play(ours, evaluator), 2)})
