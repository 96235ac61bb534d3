import ctypes
import signal
import subprocess
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from training.tiny import command, run, same_weights, samples

import pymcts
from pymcts import MCTS, Gumbel, SearchConfig, make_game
from pymcts.arena import make_player, play_match
from pymcts.cli.app import main
from pymcts.nn.dynamics import Support
from pymcts.nn.model import Model
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.training.algorithms.muzero import Unrolled
from pymcts.training.reanalysis import centred_returns, n_step_returns
from pymcts.training.samples import Steps, turned

MUZERO = {"algorithm": "muzero", "search.simulations": 4, "optimizer.schedule": "constant"}
TICTACTOE = make_game("tictactoe")

# A game of two steps that ends with the other seat's move, and one of two that is cut off.
STEPS = torch.tensor([[3.0, 1, -1, 1], [4, 2, 0, 0], [5, 3, 1, 1], [6, 4, 1, 0]])


def test_returns_flip_with_the_turn_stop_at_the_end_and_bootstrap_at_a_limit():
    estimates = torch.tensor([10.0, 20, 30, 40])
    assert n_step_returns(Steps.of(STEPS), estimates, 1, 0.5).tolist() == [-9, 2, 23, 40]
    assert n_step_returns(Steps.of(STEPS), estimates, 5, 0.5).tolist() == [0, 2, 23, 40]


def test_the_level_of_the_values_is_found_at_once_and_then_kept():
    endless = torch.tensor([[0, -1.0, 1, 1]] * 99 + [[0, -1, 1, 0]])
    for level in 0, -10, 30:
        returns = centred_returns(Steps.of(endless), torch.full([100], float(level)), 3, 0.9)
        torch.testing.assert_close(returns, torch.full([100], -10.0))


def test_an_end_absorbs_and_nothing_is_known_past_a_limit():
    rows = torch.tensor([0, 1, 2, 3, 2, 3, 0, 1])
    columns = {name: torch.ones(8, 9) for name in ("observations", "legal", "policies")}
    columns |= {"values": torch.ones(8, 1), "iterations": rows, "steps": STEPS[rows]}
    target = Unrolled.of(columns, 4)
    assert target.is_real.T.tolist() == target.values.T.tolist() == [[1, 1, 0, 0]] * 2
    assert target.is_known.T.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]
    assert target.rewards.T.tolist() == [[1, 2, 0], [3, 4, 0]]
    assert target.turns.T.tolist() == [[-1, 0, 0], [1, 1, 0]]


def test_the_best_logits_for_a_number_decode_to_it():
    support, numbers = Support(), torch.tensor([-700, -1, 0, 0.3, 99.3, 2000])
    support.span(10, 2000)
    logits = torch.zeros(len(numbers), len(support.places), requires_grad=True)
    support.loss(logits, numbers).sum().backward()
    two_hot = (logits.softmax(1) - logits.grad).detach().clamp(min=0)
    two_hot[two_hot < 1e-6] = 0
    torch.testing.assert_close(support(two_hot.log()), numbers, rtol=1e-4, atol=1e-4)


def test_the_replay_has_each_step_and_symmetries_turn_its_action(tmp_path):
    run(tmp_path, 1, MUZERO)
    stored = samples(tmp_path, 1)
    which = torch.full([len(stored["values"])], 5)
    for batch in (stored, turned(stored, Symmetries.of(TICTACTOE), which)):
        steps, stones = Steps.of(batch["steps"]), batch["observations"][:, :2].sum(1).flatten(1)
        going_on = steps.has_next.bool()
        assert torch.equal(
            (stones.roll(-1, 0) - stones).argmax(1)[going_on], steps.action[going_on].long()
        )
    assert torch.equal(steps.turn, -steps.has_next)
    assert (~going_on).sum() == 6
    assert steps.reward[going_on].abs().sum() == 0 < steps.reward[~going_on].sum()


def imagining(game, seed=0):
    torch.manual_seed(seed)
    spec = ModelSpec.of(
        game, "any", net={"blocks": 1, "channels": 4, "hidden": 8}, algorithm="muzero", discount=0.9
    )
    model = Model(spec)
    model.net.support.span(1, 50)
    for weight in model.parameters():
        weight.data.normal_(std=0.3)
    return model


@pytest.mark.parametrize("name", ["connect4", "gymnasium:CartPole-v1"])
@torch.no_grad()
def test_a_search_backs_up_the_models_own_steps(name):
    game = make_game(name)
    state = game.next_state(game.initial_state(), 1)
    model = imagining(game)
    mcts, net = MCTS(game, model, SearchConfig(30), seed=0), model.net
    mcts.search(state)
    mcts.search_many([game.next_state(state, 0)] * 3)  # which must leave the kept tree's latents
    mcts.search()

    def total(node, latent):
        """The sum of the returns of the simulations that passed through the node."""
        returns = float(net.support(net.predict(latent)[1]))
        for action, child in node.children.items():
            after, features = net.step(latent, torch.tensor([action]))
            reward, turn = net.judge(features)
            discount = 0.9 * float(turn.softmax(1) @ torch.tensor([-1.0, 0, 1]))
            q = float(net.support(reward)) + discount * total(child, after) / child.visits
            assert child.q == pytest.approx(q, rel=1e-3, abs=1e-4)
            assert child.state is None
            returns += q * child.visits
        return returns

    total(mcts.root, net.represent(torch.from_numpy(game.observe(state))[None]))
    assert mcts.root.visits == 61
    assert "imagined" in mcts.root.to_dot()


def test_only_the_root_is_real():
    state = TICTACTOE.next_state(TICTACTOE.initial_state(), 4)
    mcts = MCTS(TICTACTOE, imagining(TICTACTOE), SearchConfig(40, rule=Gumbel()), seed=0)
    result = mcts.search(state)
    assert (result.visits[4], result.principal_variation) == (0, [result.action])
    mcts.advance(0)
    assert mcts.search().visits[[0, 4]].sum() == 0
    mcts.set_evaluator(pymcts.Rollout())
    assert mcts.root.state == TICTACTOE.next_state(state, 0)
    assert len(mcts.search().principal_variation) > 1


def test_games_that_start_late_or_in_a_pipeline_are_the_same_games():
    model, config = imagining(TICTACTOE).double().float(), SearchConfig(5, rule=Gumbel(c_scale=0))
    played = [
        pymcts.self_play(TICTACTOE, model, config, games=9, seed=0, **options)
        for options in ({}, {"batch_size": 2}, {"batch_size": 3, "pipeline": True, "threads": 2})
    ]
    for other in played[1:]:
        for ours, theirs in zip(played[0], other, strict=True):
            np.testing.assert_allclose(ours.search_values, theirs.search_values, atol=1e-4)


@pytest.mark.parametrize("game", ["connect4", "gymnasium:FrozenLake-v1"])
def test_a_resumed_run_equals_an_unbroken_one(game, tmp_path):
    run(tmp_path / "resumed", 2, MUZERO, game)
    rows = run(tmp_path / "resumed", 3, MUZERO, game)
    run(tmp_path / "unbroken", 3, MUZERO, game)
    assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")
    assert not same_weights(tmp_path / "resumed", tmp_path / "resumed/untrained.safetensors")
    assert {"loss_reward", "loss_turn", "loss_consistency"} <= rows[-1].keys()


@pytest.mark.slow
def test_a_killed_run_in_processes_resumes_to_the_same_weights(tmp_path):
    given = 12, MUZERO | {"threads": 2, "optimizer.steps": 30}, "gymnasium:CartPole-v1"
    with subprocess.Popen(
        command(tmp_path / "killed", *given), stdout=subprocess.DEVNULL
    ) as process:
        while not (tmp_path / "killed/checkpoints/000003.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "killed/checkpoints/000012.safetensors").exists()
    for name in ("killed", "unbroken"):
        run(tmp_path / name, *given)
    assert same_weights(tmp_path / "killed", tmp_path / "unbroken")


class Door(gym.Env):
    """It cannot be copied. The first action has to match the sign, but only the third step pays."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    independent_episodes = True

    def __init__(self):
        self.simulator = ctypes.pointer(ctypes.c_int())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2))
        return self.place, {}

    def step(self, action):
        if self.place >= 4:
            return self.place, float(self.place == 5), True, False, {}
        self.place = self.place + 2 if self.place >= 2 else 2 + (action == self.place)
        return self.place, 0.0, False, False, {}


def test_it_learns_an_environment_that_cannot_be_copied_and_acts_in_the_users_loop(tmp_path):
    env = Door()
    settings = MUZERO | {
        "net.hidden": 32,
        "self_play.games": 16,
        "optimizer.steps": 40,
    }
    run(tmp_path, 6, settings | {"optimizer.rate": 0.01}, Door)
    agent, total = pymcts.Agent(tmp_path, env), 0
    for seed in range(10):
        (observation, info), is_over = env.reset(seed=seed), False
        while not is_over:
            observation, reward, is_over, _, info = env.step(agent.act(observation, info))
            total += reward
    assert total == 10


def test_its_model_is_a_player_like_any_other(tmp_path, capsys):
    run(tmp_path, 1, MUZERO | {"evaluation.reference": 0, "evaluation.every": 1})
    player = make_player(str(tmp_path), TICTACTOE)
    assert player.config.rule == Gumbel()
    assert play_match(TICTACTOE, player, f"{tmp_path}:3,rule=puct", games=4).games == 4
    assert main(["analyse", "tictactoe", str(tmp_path), "--moves", "b2"]) == 0
    assert main(["bench", "tictactoe", str(tmp_path), "--seconds", "0.01"]) == 0
    assert main(["report", str(tmp_path)]) == 0
    assert main(["export", str(tmp_path), str(tmp_path / "model.onnx")]) == 2
    assert "MuZero" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"data.merge": "average"}, {}, "data.merge"),
        ({"runtime": "native"}, {}, "only in the runtime torch"),
        ({"search.solver": True}, {}, "solver needs real positions"),
        ({"symmetry.mode": "replace"}, {}, "SLAP"),
        ({}, {"net": torch.nn.Linear(1, 1)}, "its own nets"),
        ({}, {"game": "connect4", "init": "connect4"}, "trained by alphazero"),
        ({}, {"game": "openspiel:pig(players=3)"}, "a game for one, or a zero-sum game for two"),
    ],
)
def test_what_it_cannot_do_is_refused_before_anything_is_written(
    settings, options, words, tmp_path
):
    with pytest.raises(ValueError, match=words):
        run(tmp_path / "run", 1, MUZERO | settings, **options)
    assert not (tmp_path / "run").exists()


def test_a_run_does_not_resume_with_other_wrappers(tmp_path):
    env = gym.make("CartPole-v1")
    run(tmp_path, 1, MUZERO, env)
    env.action_space.sample()  # which changes no rule
    run(tmp_path, 2, MUZERO, env)
    with pytest.raises(ValueError, match="other rules"):
        run(tmp_path, 3, MUZERO, gym.wrappers.TransformReward(env, lambda reward: -reward))


def test_alphazero_reanalyses_an_environment_and_resumes_exactly(tmp_path):
    settings, game = {"optimizer.schedule": "constant"}, "gymnasium:CartPole-v1"
    settings["data.reanalyse"] = 10
    settings["play.max_moves"] = 20  # Some games are cut off, and keep their last values.
    for name, iterations in ("resumed", 1), ("resumed", 2), ("unbroken", 2):
        run(tmp_path / name, iterations, settings, game)
    assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")
    with pytest.raises(ValueError, match=r"started with data\.reanalyse = 10"):
        run(tmp_path / "resumed", 3, {"data.reanalyse": "none"}, game)
    run(tmp_path / "next", 1, {"data.reanalyse": "none"}, game, init=tmp_path / "resumed")


def test_a_run_cannot_change_its_algorithm(tmp_path):
    run(tmp_path, 1)
    with pytest.raises(ValueError, match="started with algorithm = alphazero"):
        run(tmp_path, 2, MUZERO)


def test_a_large_picture_is_halved():
    spec = ModelSpec(
        game="any",
        observation_shape=[3, 70, 41],
        num_actions=4,
        algorithm="muzero",
        net={"channels": 4},
    )
    model = Model(spec)
    assert model.net.latent_shape == (4, 18, 11)
    assert make_evaluator(None, model, TICTACTOE)(np.zeros((2, 3, 70, 41)))[0].shape == (2, 4)
