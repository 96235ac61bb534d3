"""The Elo curve. The budget's clock is scripted, so that no test depends on the machine's speed."""

import signal
import time

import numpy as np
import pytest
from training.tiny import TINY, run, same_weights

from pymcts import CHANCE, Game, load_model, make_game
from pymcts.runs.picture import draw
from pymcts.runs.report import summary, why_not_learned
from pymcts.runs.run import Budget
from pymcts.training import rating
from pymcts.training.config import TrainConfig
from pymcts.training.lanes.jobs import Lane
from pymcts.training.rating import Estimate, Rater, Snapshot

RATED = {"evaluation.rating_share": 0.05}
FAST_PLAY = {"game_length": 10, "simulations_per_second": 1e9, "games_per_second": 1e6}


class Guess(Game):
    """Name a side, and win if the coin shows it."""

    num_players, num_actions, observation_shape, value_range = 1, 2, (1,), (0, 1)

    def initial_state(self):
        return ()

    def player(self, state):
        return CHANCE if state else 0

    def legal_actions(self, state):
        return [0, 1]

    def chance_outcomes(self, state):
        return [(0, 0.7), (1, 0.3)]

    def next_state(self, state, action):
        return (*state, action)

    def is_terminal(self, state):
        return len(state) == 2

    def rewards(self, state):
        return [float(len(state) == 2 and state[0] == state[1])]

    def observe(self, state):
        return np.ones(1, np.float32)


@pytest.fixture
def ample_time(monkeypatch):
    """An iteration seems to take 1,000 seconds, and a rating stops at 20 trials."""
    used = Budget.used

    def note_iteration(budget, iterations_done):
        budget.done = max(iterations_done, getattr(budget, "done", 0))
        return used(budget, iterations_done)

    def seconds(budget):
        return 1000.0 * (getattr(budget, "done", 0) + 1)

    monkeypatch.setattr(Budget, "used", note_iteration)
    monkeypatch.setattr(Budget, "seconds", property(seconds))
    monkeypatch.setattr(rating, "_MOST_TRIALS", 20)


def rate(game, model, earlier, seconds, settings=RATED):
    config = TrainConfig.from_tables({"game": game}, TINY | settings)
    rater = Rater(Lane(make_game(game), 1, "cpu"), config, [Snapshot(earlier, 0, 0)])
    budget = Budget(1, None)
    budget._start -= seconds
    return rater.rate(model, FAST_PLAY, budget, True, 1, 0, lambda *_: lambda _: None)


def test_a_stronger_net_gains_and_a_weaker_one_loses(tmp_path, monkeypatch):
    monkeypatch.setattr(rating, "_MOST_TRIALS", 40)
    run(tmp_path, 0, game="connect4")
    strong, weak = load_model("connect4"), load_model(tmp_path)
    up, down = rate("connect4", strong, weak, 1e4), rate("connect4", weak, strong, 1e4)
    assert 100 < up["elo_low"] < up["elo"] == up["gain"] < up["elo_high"]
    assert down["elo"] == pytest.approx(-up["elo"], abs=150)
    assert up["rating_games"] == 80


def test_a_round_that_would_overrun_the_share_is_cut_off():
    net, endless = load_model("connect4"), RATED | {"evaluation.simulations": 10**7}
    began = time.monotonic()
    assert rate("connect4", net, net, 6, endless).keys() == {"rating_seconds"}
    assert time.monotonic() - began < 30  # Its games would take hours.


def test_a_run_of_a_moment_is_not_rated():
    net = load_model("connect4")
    assert rate("connect4", net, net, 0) == {}


@pytest.mark.usefixtures("ample_time")
def test_the_gains_add_up_across_a_restart_and_change_no_weight(tmp_path):
    settings = RATED | {"optimizer.schedule": "constant"}
    run(tmp_path / "rated", 6, settings)
    rows = run(tmp_path / "rated", 12, settings)
    rated = [row for row in rows if "elo" in row]
    assert [row["iteration"] for row in rated] == [1, 2, 3, 6, 12]
    assert [row["gain_since"] for row in rated] == [0, 1, 2, 3, 6]
    elo = {0: 0} | {row["iteration"]: row["elo"] for row in rated}
    for row in rated:
        assert row["elo"] == pytest.approx(elo[row["gain_since"]] + row["gain"], abs=1e-3)
    last = rated[-1]
    assert last["elo_high"] - last["elo_low"] > last["gain_high"] - last["gain_low"] > 0

    extended = run(tmp_path / "rated", 14, settings)
    assert extended[-1]["gain_since"] == 6  # The snapshot of iteration 12 is too near.

    run(tmp_path / "plain", 14, {"optimizer.schedule": "constant"})
    assert same_weights(tmp_path / "rated", tmp_path / "plain")
    panel = next(axes for axes in draw({"a": rows}).axes if "Elo" in axes.get_title("left"))
    assert list(elo.values()) in [list(line.get_ydata()) for line in panel.lines]


@pytest.mark.usefixtures("ample_time")
def test_a_stop_file_ends_the_run_with_a_rating(tmp_path):
    def stop_in_the_third(status):
        if status.iteration == 3 and status.phase == "self-play":
            (tmp_path / "stop").touch()

    rows = run(tmp_path, 99, RATED, on_status=stop_in_the_third)
    assert len(rows) == 3
    assert "elo" in rows[-1]


@pytest.mark.usefixtures("ample_time")
def test_a_game_for_one_is_rated_by_its_mean_return(tmp_path):
    rows = run(tmp_path, 2, RATED, game=Guess())
    first, last = rows
    assert first["gain"] == pytest.approx(first["mean_return"] - first["start_return"], abs=1e-5)
    assert last["mean_return_low"] < last["mean_return"] < last["mean_return_high"]
    assert last["gain"] == pytest.approx(last["mean_return"] - first["mean_return"], abs=1e-5)
    assert "; mean return" in summary(rows)
    assert any("Mean return" in axes.get_title("left") for axes in draw({"a": rows}).axes)


@pytest.mark.usefixtures("ample_time")
@pytest.mark.parametrize("phase", ["reference match", "rating"])
def test_ctrl_c_in_a_measurement_keeps_the_iteration(tmp_path, phase):
    phases = []

    def interrupt(status):
        phases.append((status.iteration, status.phase))
        if phases[-1] == (2, phase):
            signal.raise_signal(signal.SIGINT)

    settings = RATED | {"evaluation.every": 2}
    assert len(run(tmp_path / "cut", 2, settings, on_status=interrupt)) == 2
    assert phases[-1] == (2, phase)
    run(tmp_path / "whole", 2, settings)
    assert same_weights(tmp_path / "cut", tmp_path / "whole")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "never took a training step"),
        ([{"iteration": 1}], "never took a training step"),
        ([{"loss": 1, "elo_low": 50}, {"elo_low": -5}], "has not learned"),
        ([{"loss": 1, "start_return": -200}, {"mean_return_low": -200}], "has not learned"),
        ([{"loss": 1, "start_return": -200}, {"mean_return_low": -150}], None),
        ([{"loss": 1, "elo_low": -5}, {"elo_low": 50}], None),
        ([{"loss": 1}], None),
    ],
)
def test_a_run_that_has_not_learned_is_told_from_one_that_has(rows, words):
    reason = why_not_learned(rows)
    assert reason.startswith(words) if words else reason is None


def test_a_loss_that_is_named_score_is_no_match():
    assert summary([{"iteration": 1, "loss": 2, "loss_score": 1.04}]) == "1 iteration, loss 2.000"


def test_errors_add_in_quadrature():
    assert Estimate(10, 3, 5).plus(Estimate(1, 4, 12)) == (11, 5, 13)
    assert Estimate(10, 3, 5).minus(Estimate(1, 12, 4)) == (9, 5, 13)


@pytest.mark.parametrize(
    ("gain", "since", "verdict"),
    [
        (50, 5, "still rising: +50 (+20 to +80) since iteration 5"),
        (10, 5, "no clear rise: +10 (-20 to +40) since iteration 5"),
        (-50, 5, "falling: -50 (-80 to -20) since iteration 5"),
        (50, 0, "risen: +50 (+20 to +80) since iteration 0"),
    ],
)
def test_the_summary_says_whether_the_run_was_still_rising(gain, since, verdict):
    row = Estimate(300, 60, 70).columns("elo") | Estimate(gain, 30, 30).columns("gain")
    row |= {"iteration": 9, "gain_since": since}
    assert summary([row]).endswith(f"; Elo +300 (+240 to +370), {verdict}")
    assert "+370) at iteration 9, " in summary([row, {"iteration": 10}])
