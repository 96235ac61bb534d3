import numpy as np
import pytest

from pymcts import regret
from pymcts.errors import GameError

pyspiel = pytest.importorskip("pyspiel")


def their_exploitability(name, strategies):
    from open_spiel.python.policy import TabularPolicy, python_policy_to_pyspiel_policy

    game = pyspiel.load_game(name)
    policy = TabularPolicy(game)
    for strategy in strategies:
        for infostate, probabilities in strategy.items():
            row = policy.state_lookup[infostate]
            policy.action_probability_array[row, policy.legal_actions_mask[row] > 0] = probabilities
    return pyspiel.exploitability(game, python_policy_to_pyspiel_policy(policy))


@pytest.fixture(scope="module")
def leduc():
    return regret.make_game("openspiel:leduc_poker")


def test_uniform_leduc_has_the_published_exploitability(leduc):
    assert leduc.evaluate().exploitability == pytest.approx(2.373611, abs=1e-6)


def test_leduc_reaches_its_value_and_openspiel_agrees_on_the_exploitability(leduc):
    solution = regret.solve(leduc)
    assert solution.payoffs[0] == pytest.approx(-0.0856, abs=0.005)
    theirs = their_exploitability("leduc_poker", solution.strategies)
    assert solution.exploitability == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("name", ["kuhn_poker", "kuhn_poker(players=3)"])
def test_exploitability_of_random_strategies_agrees(name):
    game, rng = regret.make_game(f"openspiel:{name}"), np.random.default_rng(0)
    strategies = [
        {infostate: rng.dirichlet(np.ones(len(row))) for infostate, row in uniform.items()}
        for uniform in game.evaluate().strategies
    ]
    theirs = their_exploitability(name, strategies)
    assert game.evaluate(strategies).exploitability == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("learner", "peer"), [(regret.CFR, "CFRSolver"), (regret.CFRPlus, "CFRPlusSolver")]
)
def test_iterations_equal_those_of_openspiels_solver(learner, peer):
    game = pyspiel.load_game("kuhn_poker")
    solver = getattr(pyspiel, peer)(game)
    for _ in range(25):
        solver.evaluate_and_update_policy()
    trainer = regret.Trainer(regret.make_game("kuhn"), [learner(), learner()])
    trainer.train(25)
    theirs = pyspiel.exploitability(game, solver.average_policy())
    assert trainer.solution().exploitability == pytest.approx(theirs, abs=1e-9)


def test_simultaneous_moves_stay_hidden():
    solution = regret.solve(regret.make_game("openspiel:matrix_brps"))
    for strategy in solution.strategies:
        assert [*strategy.values()][-1] == pytest.approx([1 / 16, 10 / 16, 5 / 16], abs=0.01)


@pytest.mark.parametrize("name", ["chess", "goofspiel", "leduc_poker(players=3)"])
def test_large_game_is_refused(name):
    with pytest.raises(GameError, match="too large to enumerate"):
        regret.make_game(f"openspiel:{name}")
