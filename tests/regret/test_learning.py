import json

import numpy as np
import pytest

from pymcts import regret
from pymcts.cli.app import main
from pymcts.errors import Error

ROCK, PAPER = [1, 0, 0], [0, 1, 0]


def trained(name, *players, iterations=1000, **options):
    trainer = regret.Trainer(regret.make_game(name), players, **options)
    trainer.train(iterations)
    return trainer


@pytest.mark.parametrize(
    "learner", [regret.RegretMatching, regret.RegretMatchingPlus, regret.CFRPlus]
)
def test_asymmetric_rps_reaches_its_equilibrium(learner):
    solution = trained("asymmetric-rps", learner(), learner()).solution()
    np.testing.assert_allclose(solution.strategies, [[0.4, 0.4, 0.2]] * 2, atol=0.02)


def test_sampled_regrets_converge_too_and_follow_the_seed():
    def run(seed, iterations):
        players = regret.RegretMatching(), regret.RegretMatching()
        options = {"iterations": iterations, "sampled": True, "seed": seed}
        return trained("asymmetric-rps", *players, **options).solution().strategies[0]

    np.testing.assert_allclose(run(0, 4000), [0.4, 0.4, 0.2], atol=0.04)
    assert run(1, 30).tolist() == run(1, 30).tolist() != run(2, 30).tolist()


def test_kuhn_poker_is_worth_minus_one_eighteenth():
    solution = regret.solve(regret.make_game("kuhn"))
    assert solution.payoffs == pytest.approx([-1 / 18, 1 / 18], abs=0.001)
    assert solution.exploitability < 0.001
    assert solution.strategies[1]["Q-BET"] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


def test_prisoners_snitch():
    solution = regret.solve(regret.make_game("prisoners-dilemma"), 100)
    assert solution.payoffs == pytest.approx([-2, -2], abs=0.001)


def test_learner_finds_the_best_response_to_a_fixed_strategy():
    trainer = trained("rps", regret.RegretMatching(), regret.FixedStrategy([0.5, 0.5, 0]))
    assert trainer.solution().strategies[0] == pytest.approx(PAPER, abs=0.01)
    assert trainer.average_payoffs == pytest.approx([0.5, -0.5], abs=0.05)


def test_frozen_player_does_not_learn_and_is_exploited():
    game = regret.make_game("kuhn")
    learner, frozen = regret.CFRPlus(), regret.CFRPlus()
    trainer = regret.Trainer(game, [learner, frozen])
    trainer.train(200, freeze=[frozen])
    assert (frozen.strategy == 0.5).all()
    assert trainer.solution().payoffs[0] == pytest.approx(0.5, abs=0.001)  # The best response's.
    trainer.train(1)
    assert (frozen.strategy != 0.5).any()


def test_train_returns_its_own_mean_and_averages_cover_all_calls():
    first = regret.FixedStrategy(ROCK)
    trainer = regret.Trainer(regret.make_game("rps"), [first, regret.FixedStrategy(PAPER)])
    assert trainer.train(30).tolist() == [-1, 1]
    first.strategy = np.array([0.0, 0, 1])
    assert trainer.train(10).tolist() == [1, -1]
    assert trainer.average_payoffs.tolist() == [-0.5, 0.5]
    assert trainer.solution().strategies[0].tolist() == [0.75, 0, 0.25]


def test_plus_rule_forgets_negative_regret():
    plain, plus = regret.RegretMatching(), regret.RegretMatchingPlus()
    regret.Trainer(regret.make_game("rps"), [plain, plus])
    for player in (plain, plus):
        player.update(np.array([1.0, -9, 0]))
        player.update(np.array([0.0, 1, 0]))
    assert (plain.strategy.tolist(), plus.strategy.tolist()) == (ROCK, [0.5, 0.5, 0])


def test_own_player_plugs_in_and_is_checked():
    class Greedy(regret.Player):
        scale = 1

        def update(self, regrets):
            self.strategy = self.scale * np.eye(3)[regrets.argmax()]

    greedy = Greedy("greedy")
    trainer = trained("rps", greedy, regret.FixedStrategy(ROCK), iterations=2)
    assert greedy.strategy.tolist() == PAPER
    greedy.scale = 2
    with pytest.raises(Error, match="greedy is no distribution"):
        trainer.train(1)


def test_log_files_have_imperfectos_columns(tmp_path):
    players = regret.RegretMatching("Ann"), regret.FixedStrategy(ROCK, "Bob")
    trainer = trained("rps", *players, iterations=2)
    trainer.train(1)
    trainer.log.save(tmp_path)
    now, average, games = (
        json.loads((tmp_path / f"{name}.json").read_text())
        for name in ("strategy", "avg_strategy", "history_payoffs")
    )
    assert [(row["player"], row["iter"]) for row in now] == [
        (name, step) for name in ("Ann", "Bob") for step in range(3)
    ]
    assert now[1] == {"ROCK": 0, "PAPER": 1, "SCISSOR": 0, "player": "Ann", "iter": 1}
    assert [row["PAPER"] for row in average[:3]] == pytest.approx([1 / 3, 2 / 3, 7 / 9])
    assert games[2] == {"history": "[PAPER, ROCK]", "payoffs": [1, -1]}


def test_the_command_plots_only_to_a_known_format(tmp_path, capsys):
    command = ["regret", "kuhn", "--iterations", "5", "--plot"]
    assert main([*command, str(tmp_path / "picture")]) == 2
    printed = capsys.readouterr()
    assert (printed.out, "end it in .png" in printed.err) == ("", True)
    assert main([*command, str(tmp_path / "picture.svg")]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["picture.svg"]


def test_frames_of_an_extensive_game_have_a_row_per_infostate():
    pytest.importorskip("pandas")
    frames = trained("kuhn", regret.CFR(), regret.CFR(), iterations=20, log_every=10).log.frames()
    assert list(frames["strategy"]) == ["PASS", "BET", "player", "iter", "infostate"]
    assert frames["strategy"].groupby("iter").size().to_dict() == {0: 12, 10: 12}


def test_trainer_refuses_bad_arguments_and_stays_usable():
    game, player = regret.make_game("rps"), regret.CFR()
    for players in ([player], [player, player]):
        with pytest.raises(ValueError, match="2 players, each its own"):
            regret.Trainer(game, players)
    with pytest.raises(TypeError, match="such as RegretMatching"):
        regret.Trainer(game, [regret.CFR, regret.CFR])
    with pytest.raises(TypeError, match="make_game"):
        regret.solve("rps")
    trainer = regret.Trainer(game, [player, regret.CFR()])
    for freeze in ([regret.CFR()], player, [0]):
        with pytest.raises(ValueError, match="this trainer's players"):
            trainer.train(freeze=freeze)
    with pytest.raises(ValueError, match="log_every"):
        trainer.train(10**9)
    with pytest.raises(ValueError, match="log is empty"):
        trainer.log.records()
    trainer.train(3)
    assert trainer.iterations == 3
