import pytest
import torch
from training import tiny
from training.tiny import learn, played, run

from pymcts import make_game
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.run import Budget
from pymcts.training.config import OptimizerConfig
from pymcts.training.learner import DivergenceError
from pymcts.training.losses import Prediction, losses
from pymcts.training.optimizers import Halving, QuantileClip, decay

pytestmark = pytest.mark.filterwarnings("error")

GAME = make_game("tictactoe")


class Constant(torch.nn.Module):
    """Ignores its input, but remembers what it was trained on."""

    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.ones(9))
        self.value = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def forward(self, planes):
        self.seen += [planes] * self.training
        return self.logits.expand(len(planes), 9), self.value.expand(len(planes))


def winning_on(cell, rows=1):
    """A stone on cell 1, a value of 0, and all of the policy on `cell`."""
    planes, policies = torch.zeros(rows, 2, 3, 3), torch.zeros(rows, 9)
    planes[:, 0, 0, 1] = policies[:, cell] = 1
    legal = planes[:, 0].flatten(1) == 0
    columns = {"observations": planes, "legal": legal, "policies": policies}
    return columns | {"values": torch.zeros(rows, 1), "iterations": torch.ones(rows).long()}


def learner_of(net, name="adamw", augmentation=None):
    torch.manual_seed(0)
    spec = ModelSpec.of(GAME, "g", net=None if net else {"blocks": 1, "channels": 8})
    return tiny.learner_of(Model(spec, net), name, augmentation)


def predict(model, samples):
    return Prediction.of(*model.views(samples["observations"]), samples)


def test_an_illegal_logit_does_not_change_the_loss():
    model, samples = Model(ModelSpec.of(GAME, "g"), Constant()), winning_on(0)
    before = losses(predict(model, samples), samples, 0.5, 2)
    assert before.tolist() == pytest.approx([2.0794 + 0.125, 2.0794, 0.25, 2.0794], abs=1e-4)
    model.net.logits.data[1] = 1000
    assert torch.equal(losses(predict(model, samples), samples, 0.5, 2), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sgd", 1 - 0.1 * (2 + 0.5)),  # The gradient is 2, and decay joins it.
        ("adam", 1 - 0.1),  # The first step is the rate, whatever the gradient.
        ("adamw", 1 - 0.1 - 0.1 * 0.5),  # Decay is a step of its own.
    ],
)
def test_each_optimizer_takes_its_own_first_step(name, value):
    net = Constant()
    learn(learner_of(net, name), winning_on(0, 4), name=name, rate=0.1, weight_decay=0.5, steps=1)
    assert net.value.item() == pytest.approx(value)


def test_momentum_carries_over():
    net, options = Constant(), {"rate": 0.1, "weight_decay": 0.0, "momentum": 0.5, "steps": 2}
    learn(learner_of(net, "sgd"), winning_on(0, 4), name="sgd", **options)
    assert net.value.item() == pytest.approx(0.8 - 0.1 * (1.6 + 0.5 * 2))


def test_training_fits_the_samples():
    row = learn(learner_of(None), played(GAME), steps=60, rate=0.01, batch_size=64)
    assert row["explained_var_old"] < 0.1 < 0.6 < row["explained_var_new"]
    assert row["kl"] > 0.1


def test_fresh_loss_is_measured_on_the_new_games_before_any_step():
    learner = learner_of(Constant())
    learn(learner, winning_on(0, 4), steps=20, rate=0.1)
    fresh = winning_on(8, 4)
    expected = losses(predict(learner.model, fresh), fresh, 1, 1)[0].item()
    row = learn(learner, winning_on(0, 4), fresh, steps=5, rate=0.1)
    assert row["v_loss"] == pytest.approx(expected)
    assert row["loss"] < expected / 5


def test_the_number_of_steps(tmp_path):
    def last_row(name, **options):
        settings = {"optimizer": {"steps": None, "batch_size": 4} | options}
        return run(tmp_path / name, 2, settings)[-1]

    row = last_row("reuse", reuse=3.0)
    assert row["steps"] == round(3 * row["new_samples"] / 4)
    row = last_row("epochs", epochs=2.0)
    assert row["steps"] == round(2 * row["window"] / 4)
    assert last_row("steps", steps=7)["steps"] == 7


def test_augmentation_shows_every_form():
    net = Constant()
    learn(learner_of(net, augmentation=Symmetries.of(GAME)), winning_on(0, 64), steps=1)
    assert set(net.seen[0].flatten(1).argmax(1).tolist()) == {1, 3, 5, 7}


def test_clipping_is_per_tensor_and_remembers_unclipped_norms():
    large, small = torch.zeros(1), torch.zeros(1)
    clip, clipped = QuantileClip([large, small]), []
    clip.resize(2)
    for norm in (1.0, 3.0, 9.0, 9.0):
        large.grad, small.grad = torch.tensor([-norm]), torch.tensor([0.5])
        clip.apply(quantile=0.75)
        clipped.append(-large.grad.item())
        assert small.grad.item() == 0.5
    assert clipped == pytest.approx([1, 1, 2.5, 7.5])


def test_the_learner_clips_when_asked():
    def step_after_a_surprise(quantile):
        net, surprise = Constant(), winning_on(0, 2) | {"values": torch.full([2, 1], -99.0)}
        learner, options = learner_of(net, "sgd"), {"momentum": 0.0, "weight_decay": 0.0}
        for samples in (winning_on(0, 2), surprise):
            learn(learner, samples, name="sgd", rate=0.01, clip_quantile=quantile, **options)
        return 0.98 - net.value.item()

    assert step_after_a_surprise(0.9) == pytest.approx(0.02, abs=1e-6)
    assert step_after_a_surprise(None) > 1


@pytest.mark.parametrize(("later", "multiplier"), [([2.1, 4.1] * 2, 1), ([2.6, 4.6] * 2, 0.5)])
def test_the_rate_halves_on_a_significant_rise_only(later, multiplier):
    halving = Halving()
    for loss in [2, 2, 2, 2, *later]:  # Three standard errors are 1.5.
        halving.record(loss, period=4)
    assert halving.multiplier == multiplier


def test_the_learner_steps_at_the_scheduled_rate():
    net, options = Constant(), {"rate": 0.1, "weight_decay": 0.0, "final_multiplier": 0.0}
    row = learn(learner_of(net), winning_on(0, 4), used=0.75, steps=1, **options)
    assert (row["lr_multiplier"], net.value.item()) == pytest.approx((0.5, 0.95))

    learner, options = learner_of(Constant()), {"schedule": "halving", "halving_period": 2}
    rows = [
        learn(learner, winning_on(0, 2) | {"values": torch.full([2, 1], value)}, **options)
        for value in (1.0, 1.0, -1.0, -1.0)
    ]
    assert [row["lr_multiplier"] for row in rows] == [1, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("schedule", "multipliers"),
    [("constant", [1, 1, 1]), ("linear", [1, 0.8, 0.2]), ("cosine", [1, 0.8828, 0.2])],
)
def test_schedules(schedule, multipliers):
    config = OptimizerConfig(schedule=schedule, decay_from=0.6, final_multiplier=0.2)
    assert [decay(config, used) for used in (0.6, 0.7, 1)] == pytest.approx(multipliers, abs=1e-4)


def test_the_budget_counts_the_whole_run():
    assert Budget(iterations=8, minutes=None, spent=500).used(2) == 0.25
    resumed = Budget(iterations=None, minutes=100, spent=18_000)
    assert resumed.used(2) == pytest.approx(0.75, abs=0.01)
    assert resumed.allows(3, expected_seconds=5000)
    assert not resumed.allows(3, expected_seconds=7000)


def test_a_loss_that_rises_from_nearly_0_is_no_divergence():
    """The rows that are measured first are known by heart, and half of the others are news."""
    net, samples = Constant(), winning_on(0, 256)
    net.logits.data[0], net.value.data[0] = 7, 0
    samples["policies"][1::2] = winning_on(2)["policies"]
    row = learn(learner_of(net, "sgd"), samples, name="sgd", rate=1e-6, steps=4)
    assert row["v_loss"] < 0.1
    assert row["loss"] > 2


@pytest.mark.parametrize(
    ("rate", "steps", "sign"),
    [(3.0, 4, "the loss reached"), (3.0, 1, "the loss reached"), (1e30, 4, "no longer finite")],
)
def test_divergence_stops_training(rate, steps, sign):
    with pytest.raises(DivergenceError, match=sign):
        learn(learner_of(Constant(), "sgd"), winning_on(0, 4), name="sgd", rate=rate, steps=steps)
