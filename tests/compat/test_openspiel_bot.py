import zlib

import numpy as np
import pytest
import torch

import pymcts
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec

pyspiel = pytest.importorskip("pyspiel")
original = pytest.importorskip("open_spiel.python.algorithms.mcts")
ours = pytest.importorskip("pymcts.compat.openspiel")
evaluate_bots = pytest.importorskip("open_spiel.python.algorithms.evaluate_bots").evaluate_bots

UCT, PUCT = original.SearchNode.uct_value, original.SearchNode.puct_value
TIC_TAC_TOE = pyspiel.load_game("tic_tac_toe")


class Fixed(original.Evaluator):
    """Pseudo-random answers that depend on the state alone."""

    def __init__(self):
        self.calls = []

    def evaluate(self, state):
        return self.generator("evaluate", state).uniform(-1, 1, state.num_players())

    def prior(self, state):
        if state.is_chance_node():
            return state.chance_outcomes()
        actions = state.legal_actions()[:5]
        weights = self.generator("prior", state).random(len(actions))
        return list(zip(actions, weights / weights.sum(), strict=True))

    def generator(self, method, state):
        self.calls.append((method, state.history_str()))
        return np.random.default_rng(zlib.crc32(repr(self.calls[-1]).encode()))


def new_bot(game=TIC_TAC_TOE, simulations=60, evaluator=None, module=ours, seed=0, **options):
    rng = np.random.RandomState(seed)
    return module.MCTSBot(game, 2, simulations, evaluator or Fixed(), random_state=rng, **options)


def after(game, *actions):
    state = game.new_initial_state()
    for action in actions:
        state.apply_action(action)
    return state


def summary(node, depth=3):
    reward = None if node.outcome else pytest.approx(node.total_reward)
    below = [summary(child, depth - 1) for child in node.children if depth and not node.outcome]
    return node.action, node.player, node.prior, node.explore_count, node.outcome, reward, below


@pytest.mark.parametrize("name", ["tic_tac_toe", "dots_and_boxes"])
@pytest.mark.parametrize("rule", [UCT, PUCT])
@pytest.mark.parametrize("solve", [True, False])
def test_with_one_generator_the_tree_and_the_questions_are_the_originals(name, rule, solve):
    game = pyspiel.load_game(name)
    options = {"child_selection_fn": rule, "solve": solve, "dirichlet_noise": (0.25, 0.5)}
    state = game.new_initial_state()
    while not state.is_terminal():
        bots = [new_bot(game, module=module, **options) for module in (original, ours)]
        theirs, mine = (bot.mcts_search(state) for bot in bots)
        assert summary(mine) == summary(theirs)
        assert [c.explore_count for c in mine.children] == [
            c.explore_count for c in theirs.children
        ]
        assert bots[0].evaluator.calls == bots[1].evaluator.calls
        state.apply_action(theirs.best_child().action)


@pytest.mark.parametrize("skip_chance", [False, True])
def test_with_chance_the_search_matches_in_distribution(skip_chance):
    game = pyspiel.load_game("pig(winscore=8,players=3,diceoutcomes=3)")

    def sample(module):
        rows = []
        for seed in range(60):
            bot = new_bot(game, 30, None, module, seed, dont_return_chance_node=skip_chance)
            root = bot.mcts_search(after(game, 0, 2))
            roll = min(root.children, key=lambda child: child.action)
            below = sum(child.explore_count for child in roll.children)
            assert below == roll.explore_count - (not skip_chance)
            assert {child.player for child in roll.children} <= {pyspiel.PlayerId.CHANCE}
            rows.append([roll.explore_count, root.total_reward])
        return np.mean(rows, 0), np.var(rows, 0) / len(rows)

    (theirs, their_variance), (mine, my_variance) = sample(original), sample(ours)
    assert np.all(abs(mine - theirs) < 4 * np.sqrt(their_variance + my_variance))


@pytest.mark.parametrize("actions", [(0, 2), (1, 0, 2)], ids=["first seat", "second seat"])
def test_rewards_below_chance_are_those_of_whoever_chose(actions):
    game = pyspiel.load_game("pig(winscore=8)")
    bot = new_bot(
        game, 100, original.RandomRolloutEvaluator(), dont_return_chance_node=True, solve=False
    )
    roll = min(bot.mcts_search(after(game, *actions)).children, key=lambda child: child.action)
    assert sum(child.total_reward for child in roll.children) == pytest.approx(roll.total_reward)


def test_it_is_a_bot_for_both_of_openspiels_referees():
    rng = np.random.RandomState(0)
    bot = new_bot(simulations=300, evaluator=ours.RandomRolloutEvaluator(2, rng))
    bots = [bot, pyspiel.make_uniform_random_bot(1, 0)]
    returns = [evaluate_bots(after(TIC_TAC_TOE), bots, rng)[0] for _ in range(12)]
    returns += [pyspiel.evaluate_bots(after(TIC_TAC_TOE), bots, seed)[0] for seed in range(12)]
    assert isinstance(bot, pyspiel.Bot)
    assert sum(returns) >= 20  # Random play would make about 7.


def test_fast_rollouts_have_the_mean_of_random_play():
    evaluator = ours.RandomRolloutEvaluator(16_000, np.random.RandomState(0))
    root = new_bot(simulations=2, evaluator=evaluator).mcts_search(after(TIC_TAC_TOE))
    first = root.total_reward - root.best_child().total_reward
    assert first == pytest.approx(737 / 1260 - 121 / 420, abs=0.05)


def test_policy_is_one_hot_and_the_state_is_left_alone(capsys):
    state = after(TIC_TAC_TOE, 0, 3, 1, 4)
    policy, action = new_bot(verbose=True).step_with_policy(state)
    assert (action, policy) == (2, [(2, 1.0), (5, 0.0), (6, 0.0), (7, 0.0), (8, 0.0)])
    assert state.history() == [0, 3, 1, 4]
    assert "outcome:  1.0" in capsys.readouterr().out


def test_chance_and_the_end_are_not_searched():
    pig = pyspiel.load_game("pig")
    assert new_bot(pig).step_with_policy(after(pig, 0)) == ([(-1, 1.0)], -1)
    for bot, state in [
        (new_bot(pig), after(pig, 0)),
        (new_bot(), after(TIC_TAC_TOE, 0, 3, 1, 4, 2)),
    ]:
        with pytest.raises(ValueError, match="no player is to move"):
            bot.mcts_search(state)


def test_one_simulation_gives_a_legal_move():
    assert new_bot(simulations=1).step(after(TIC_TAC_TOE, 0)) in range(1, 9)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kuhn_poker", {}, "hidden information"),
        ("matrix_rps", {}, "simultaneous"),
        ("cliff_walking", {}, "rewards before its end"),
        ("tic_tac_toe", {"child_selection_fn": lambda *_: 0}, "child_selection_fn"),
        ("tic_tac_toe", {"batched": True}, "needs a net"),
        ("tic_tac_toe", {"dirichlet_noise": (2, 1)}, "epsilon"),
    ],
)
def test_what_it_cannot_do_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        new_bot(pyspiel.load_game(name), **options)


def test_a_state_of_another_game_is_refused():
    small, large = (pyspiel.load_game(f"hex(board_size={size})") for size in (3, 5))
    with pytest.raises(ValueError, match="this bot plays"):
        new_bot(small).step(after(large))


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("evaluate", [np.nan, 0], "NaN"),
        ("evaluate", 0.5, "shape"),
        ("prior", [], "at least one"),
        ("prior", [(9, 1.0)], "legal"),
        ("prior", [(0, np.nan)], "NaN"),
        ("prior", [0.5, 0.5], "pairs"),
    ],
)
def test_a_faulty_answer_is_named_and_the_bot_plays_on(method, answer, message):
    bot = new_bot()
    setattr(bot.evaluator, method, lambda state: answer)
    with pytest.raises(pymcts.EvaluatorError, match=message):
        bot.step(after(TIC_TAC_TOE))
    delattr(bot.evaluator, method)
    assert bot.step(after(TIC_TAC_TOE)) in range(9)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(27, 10)

    def forward(self, observations):
        output = self.layer(observations.flatten(1))
        return output[:, :9], output[:, 9].tanh()

    def evaluate_state(self, state):
        with torch.no_grad():
            logits, value = self(torch.tensor([state.observation_tensor()]))
        return logits[0, state.legal_actions()].softmax(0).tolist(), value.item()


class NetEvaluator(original.Evaluator):
    def __init__(self, net):
        self.net = net

    def evaluate(self, state):
        value = self.net.evaluate_state(state)[1]
        return [-value, value] if state.current_player() else [value, -value]

    def prior(self, state):
        return list(zip(state.legal_actions(), self.net.evaluate_state(state)[0], strict=True))


def test_a_net_searches_as_its_evaluator_would_and_follows_its_weights():
    def counts(bot):
        root = bot.mcts_search(after(TIC_TAC_TOE, 4))
        return {child.action: child.explore_count for child in root.children}

    net = Net()
    mine = new_bot(evaluator=net, child_selection_fn=PUCT)
    theirs = new_bot(evaluator=NetEvaluator(net), module=original, child_selection_fn=PUCT)
    before = counts(mine)
    assert before == counts(theirs)
    net.layer.weight.data.mul_(-2)
    assert before != counts(mine) == counts(theirs)


def test_batched_mode_fills_batches_and_keeps_the_budget():
    game, sizes = pyspiel.load_game("connect_four"), []

    def net(observations):
        sizes.append(len(observations))
        return np.zeros((sizes[-1], 7)), np.zeros(sizes[-1])

    bot = new_bot(game, 300, net, child_selection_fn=PUCT, batched=True)
    assert bot.mcts_search(after(game)).explore_count == 300
    assert max(sizes) >= 16
    assert bot.step(after(game, 0, 6, 1, 6, 2)) == 3


def test_a_model_of_pymcts_is_shown_what_it_was_trained_on():
    name = "openspiel:tic_tac_toe"
    model = Model(ModelSpec.of(pymcts.make_game(name), name, net={"blocks": 0}))
    assert new_bot(evaluator=model).step(after(TIC_TAC_TOE, 0, 3, 1, 4)) == 2
    with pytest.raises(ValueError, match="the model is for"):
        new_bot(pyspiel.load_game("connect_four"), evaluator=model)


@pytest.mark.parametrize("change", ["subclass", "attribute", "patch"])
def test_changed_rollouts_are_not_replaced(monkeypatch, change):
    class Biased(original.RandomRolloutEvaluator):
        def evaluate(self, state):
            return np.array([0.25, -0.25])

    evaluator = Biased() if change == "subclass" else original.RandomRolloutEvaluator()
    if change == "attribute":
        evaluator.evaluate = Biased().evaluate
    if change == "patch":
        monkeypatch.setattr(original.RandomRolloutEvaluator, "evaluate", Biased.evaluate)
    root = new_bot(simulations=8, evaluator=evaluator).mcts_search(after(TIC_TAC_TOE))
    assert root.total_reward == 8 * 0.25


def test_a_subclass_with_its_own_tree_policy_is_refused():
    class Own(ours.MCTSBot):
        def _apply_tree_policy(self, root, state): ...

    with pytest.raises(TypeError, match="_apply_tree_policy, which would be ignored"):
        Own(TIC_TAC_TOE, 2, 10, Fixed())
