"""PettingZoo's own contract: turns, rewards, agents that leave, and what its games keep outside."""

import random
import subprocess
import sys

import cloudpickle
import pettingzoo
import pytest
from games.walks import Pile, declare, started
from gymnasium import spaces
from pettingzoo.utils.conversions import aec_to_parallel, parallel_to_aec_wrapper

from pymcts import MCTS, Agent, GameError, SearchConfig, Uniform, make_game
from pymcts.arena import Player
from pymcts.games.playthrough import Playthrough


class Wages(Pile):
    """Every move pays both."""

    def pay(self, mover, action):
        return {mover: 1, self.agent_selection: 10 + action}


class OnlyInLast(Wages):
    def settle(self, mover):
        super().settle(mover)
        self._clear_rewards()


class PaidByRound(Wages):
    """`rewards` is stale after every other move."""

    def pay(self, mover, action):
        return super().pay(mover, action) if mover == "b" else self.rewards

    def settle(self, mover):
        self._cumulative_rewards[mover] = 0
        if mover == "b":
            self._accumulate_rewards()


class Leaving(Wages):
    """Of three, whoever takes two stones is out."""

    def __init__(self):
        super().__init__(9)
        self.possible_agents = ["a", "b", "c"]

    def settle(self, mover):
        super().settle(mover)
        if self.rewards[self.agent_selection] == 11 and len(self.agents) == 3:
            self.terminations[mover] = True
            self._deads_step_first()


@pytest.mark.parametrize("kind", [Pile, Wages, OnlyInLast, PaidByRound, Leaving])
@pytest.mark.parametrize("actions", [(0,) * 9, (1,) * 9, (0, 1, 0) * 3])
def test_the_returns_are_those_of_the_usual_loop(kind, actions):
    env, game = kind(), make_game(kind())
    env.reset()
    line, totals = Playthrough.start(game.without_copies()), dict.fromkeys(env.possible_agents, 0)
    line = line.after(0)  # the seed
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        totals[agent] += reward
        if terminated or truncated:
            env.step(None)
        else:
            assert env.possible_agents[line.mover] == agent
            env.step(actions[line.moves])
            line = line.after(actions[line.moves])
    assert (line.mover, line.returns) == (None, tuple(totals.values()))


def test_totals_that_never_restart_are_not_counted_again():
    game = make_game(type("Sloppy", (Wages,), {"settle": lambda s, _: s._accumulate_rewards()})())
    assert Playthrough.start(game).after_all([0] * 5).returns == (23, 32)


def test_rewards_that_never_reach_the_loop_are_refused():
    with pytest.raises(GameError, match="never reach last"):
        make_game(type("Mute", (Wages,), {"settle": lambda *_: None})())


def test_open_turns_are_searched_whatever_the_metadata_says():
    env = Pile()
    env.metadata["is_parallelizable"] = True
    env.reset()
    assert Agent("uct:200", env, seed=0).act(env.observe("a")) == 1
    assert make_game(env).zero_sum


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_moves_at_once_are_refused():
    env = Pile()
    env.metadata["is_parallelizable"] = True
    for given in aec_to_parallel(env), parallel_to_aec_wrapper(aec_to_parallel(env)):
        with pytest.raises(GameError, match="move at once"):
            make_game(given)


def test_a_game_too_large_to_verify_needs_the_declaration(monkeypatch):
    monkeypatch.setattr("pymcts.games.hidden._STEPS_FOR_PROOF", 10)
    with pytest.raises(GameError, match=r"too many positions.*env\.perfect_information = True"):
        MCTS(make_game(Pile()))
    MCTS(make_game(declare(Pile())))


def test_planes_of_ones_own_game_stay_where_they_are():
    env = type("Board", (Pile,), {"observe": lambda self, _: self.seen.high * self.stones / 5})()
    env.seen = spaces.Box(0, 1, (2, 6, 7))
    assert make_game(env).observation_shape == (2, 6, 7)
    assert make_game("pettingzoo:connect_four_v3").observation_shape == (2, 6, 7)


def test_boards_of_go_of_several_sizes_keep_apart_here_and_in_another_process():
    small = make_game(pettingzoo.make("aec", "classic/go-v6", board_size=3))
    own = pettingzoo.make("aec", "classic/go-v6", board_size=4)
    larger = make_game("pettingzoo:go_v6:board_size=5")
    assert [len(game.legal_actions(started(game))) for game in (small, larger)] == [10, 26]
    own.reset()
    assert own.last()[0]["action_mask"].sum() == 17
    script = (
        "import pickle, sys\n"
        "for game in pickle.load(sys.stdin.buffer):\n"
        "    print(len(game.legal_actions(game.next_state(game.initial_state(), 0))))"
    )
    sent = cloudpickle.dumps([small, larger])
    assert subprocess.check_output([sys.executable, "-c", script], input=sent).split() == [
        b"9",
        b"25",
    ]


def test_pettingzoos_connect_four_is_the_built_in_one():
    theirs, ours = make_game("pettingzoo:connect_four_v3"), make_game("connect4")
    assert (theirs.zero_sum, theirs.value_range, theirs.step_rewards) == (True, (-1, 1), False)
    rng = random.Random(0)
    for _ in range(5):
        first, second = Playthrough.start(theirs), Playthrough.start(ours)
        while second.mover is not None:
            assert (first.mover, first.options()) == (second.mover, second.options())
            assert (
                theirs.observe(first.state).sum(2).max(1).tolist()
                == ours.observe(second.state).sum(2).max(1).tolist()
            )
            action = second.random_action(rng)
            first, second = first.after(action), second.after(action)
        assert (first.mover, first.returns) == (None, second.returns)


def test_an_agent_finds_the_mate_in_the_users_own_game_of_chess():
    env = pettingzoo.make("aec", "classic/chess-v6")
    env.reset()
    for file, rank, steps in (5, 1, 1), (4, 1, 2), (6, 1, 2):  # f3 e5 g4, each from its own side
        env.step((8 * file + rank) * 73 + 8 * (steps - 1) + 4)
    observation, *_, info = env.last()
    env.step(Agent(Player("solver", Uniform(), SearchConfig(1)), env).act(observation, info))
    assert env.rewards == {"player_0": -1, "player_1": 1}
