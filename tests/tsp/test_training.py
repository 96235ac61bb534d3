"""POMO: the network, the loss, curricula, and the run folder."""

import json
import math
import shutil
import signal

import numpy as np
import pytest
import torch

from pymcts._support.settings import read_toml
from pymcts.cli.app import main
from pymcts.errors import EvaluatorError, FileError
from pymcts.runs.metrics import read_metrics, run_metrics
from pymcts.tsp import load_policy, train, trainer
from pymcts.tsp.config import (
    MAX_LENGTHS,
    Curriculum,
    NetConfig,
    TrainConfig,
    ValidationSet,
    read_recipe,
)
from pymcts.tsp.decoding import roll_out
from pymcts.tsp.network import Policy, pick
from pymcts.tsp.pomo import pomo_loss, validate

NET = {"width": 16, "layers": 1, "heads": 2, "hidden": 16, "distance_bias": False}
TINY = {
    "epochs": 2,
    "batches": 2,
    "batch_size": 8,
    "net": NET,
    "curriculum": {"start": 5, "stop": 8, "spread": 1.0},
    "validation": [{"cities": 6, "instances": 16}, {"cities": 8, "instances": 16}],
}


@pytest.fixture
def policy():
    torch.manual_seed(0)
    return Policy(NetConfig(**NET))


def checkpoint(run, epoch):
    return load_policy(run / "checkpoints" / f"{epoch:06}.safetensors").state_dict()


def test_the_decoder_equals_the_papers_formula(policy):
    embeddings = []
    policy.layers[-1].register_forward_hook(lambda *call: embeddings.append(call[-1][0]))
    encoding = policy(torch.rand(1, 5, 2))
    mask = torch.tensor([0, -math.inf, 0, -math.inf, 0])
    (first,) = pick(torch.tensor([[3]]), encoding.first)
    logits = encoding.logits(first, torch.tensor([[1]]), mask[None, None])

    firsts, lasts, keys, values = policy.project(embeddings[0]).view(5, 4, 2, 8).unbind(1)
    attention = (torch.einsum("hd,chd->hc", firsts[3] + lasts[1], keys) / 8**0.5 + mask).softmax(1)
    glimpse = policy.combine(torch.einsum("hc,chd->hd", attention, values).flatten())
    torch.testing.assert_close(logits[0, 0], 10 * (embeddings[0] @ glimpse / 4).tanh() + mask)


def test_tours_are_sampled_with_their_stated_probability(policy):
    starts = torch.zeros(1, 100_000, dtype=torch.long)
    generator = torch.Generator().manual_seed(0)
    tours, log_probability = roll_out(policy(torch.rand(1, 4, 2)), starts, generator)
    distinct, which, counts = tours[0].unique(dim=0, return_inverse=True, return_counts=True)
    assert (distinct.sort().values == torch.arange(4)).all()
    torch.testing.assert_close(counts[which] / 100_000, log_probability[0].exp(), atol=0.01, rtol=0)


def test_the_loss_uses_the_mean_over_starts_as_its_baseline():
    lengths, log_probability = torch.tensor([[1.0, 2, 6]]), torch.tensor([[-1.0, -2, -3]])
    # The advantages are 2, 1 and -3.
    assert pomo_loss(lengths, log_probability) == pytest.approx((2 + 2 - 9) / 3)
    assert pomo_loss(lengths, log_probability, leader_weight=2) == pytest.approx((6 + 2 - 9) / 3)
    assert pomo_loss(lengths, log_probability, invariance_weight=0.5) == pytest.approx(-5 / 3 - 6)


def test_a_stepwise_curriculum_holds_each_size():
    curriculum = Curriculum(start=10, stop=15, step=2, every=3)
    sizes = [curriculum.draw(epoch, 1, np.random.default_rng(0))[0] for epoch in range(1, 12)]
    assert sizes == [10, 10, 10, 12, 12, 12, 14, 14, 14, 15, 15]


def test_a_stochastic_curriculum_follows_the_normal_density():
    sizes = Curriculum(start=5, stop=20, spread=1.0).draw(6, 10_000, np.random.default_rng(0))
    assert sizes.count(10) / 10_000 == pytest.approx(0.399, abs=0.015)
    assert sizes.count(20) == 0


def test_the_paper_recipe_is_the_papers():
    config = TrainConfig.from_tables(read_recipe("paper"))
    assert (config.rate(500), config.rate(501)) == pytest.approx((1e-4, 1e-5))
    layer = 3 * 128 * 128 + (128 * 128 + 128) + (2 * 128 * 512 + 512 + 128) + 4 * 128
    decoder = 4 * 128 * 128 + (128 * 128 + 128)
    assert sum(p.numel() for p in Policy(config.net).parameters()) == 3 * 128 + 6 * layer + decoder


def test_as_many_reference_lengths_as_are_allowed_can_be_read_back(tmp_path):
    def config(count):
        validation = {"cities": 5, "instances": count, "lengths": [math.pi] * count}
        return TrainConfig.from_tables({"validation": [validation]})

    config(MAX_LENGTHS).write(tmp_path / "config.toml")
    assert TrainConfig.from_tables(read_toml(tmp_path / "config.toml")) == config(MAX_LENGTHS)
    with pytest.raises(ValueError, match="more than 30,000 reference lengths"):
        config(MAX_LENGTHS + 1)


def test_training_shortens_tours(tmp_path, policy):
    """Over seeds and processors, the tours come to about 0.75 of the untrained ones."""
    sets = [ValidationSet(cities=12, instances=128)]
    longer = {"epochs": 1, "batches": 160, "batch_size": 32, "shards": 1, "learning_rate": 0.01}
    trained = train(tmp_path, TINY | longer | {"curriculum": {"start": 12, "stop": 12}}, threads=1)
    assert validate(trained, sets)["length_12"] < 0.9 * validate(policy, sets)["length_12"]


def test_a_resumed_run_equals_an_unbroken_one_on_any_threads(tmp_path):
    train(tmp_path / "whole", TINY | {"epochs": 4}, threads=2)
    train(tmp_path / "halves", TINY, threads=1)
    train(tmp_path / "halves", {"epochs": 4}, threads=1)
    runs = [tmp_path / "whole", tmp_path / "halves"]
    torch.testing.assert_close(*(checkpoint(run, 4) for run in runs), atol=0, rtol=0)
    whole, halves = (
        [r | {"seconds": 0} for r in read_metrics(run / "metrics.csv")] for run in runs
    )
    assert whole == halves


def test_the_model_changes_only_when_every_size_improves(tmp_path, monkeypatch):
    scores = iter([(5, 5), (4, 4), (3, 4.5), (4, 3)])
    names = "length_6", "length_8"
    monkeypatch.setattr(trainer, "validate", lambda *_: dict(zip(names, next(scores), strict=True)))
    best = train(tmp_path, TINY | {"epochs": 4})
    assert [row["best"] for row in read_metrics(tmp_path / "metrics.csv")] == [1, 1, 0, 0]
    torch.testing.assert_close(best.state_dict(), checkpoint(tmp_path, 2), atol=0, rtol=0)


def test_the_best_model_outlives_its_checkpoints(tmp_path, monkeypatch):
    lengths = iter([5, 4, 4, 5])  # two epochs; then the kept model, and a fresh first epoch
    monkeypatch.setattr(trainer, "validate", lambda *_: {"length_6": next(lengths)})
    best = train(tmp_path, TINY)
    shutil.rmtree(tmp_path / "checkpoints")
    kept = train(tmp_path, {"epochs": 1})
    torch.testing.assert_close(kept.state_dict(), best.state_dict(), atol=0, rtol=0)


def test_time_and_a_stop_file_end_a_run_between_epochs(tmp_path):
    train(tmp_path, TINY | {"epochs": 9}, minutes=1e-9)
    train(tmp_path, on_epoch=lambda _: (tmp_path / "stop").touch())
    assert len(read_metrics(tmp_path / "metrics.csv")) == 2


@pytest.mark.parametrize(("number", "finished"), [(signal.SIGINT, 0), (signal.SIGTERM, 2)])
def test_a_signal_ends_a_run_at_once_and_it_resumes_as_if_unbroken(tmp_path, number, finished):
    steps = []

    def interrupt(epoch, _):
        steps.append(epoch)
        if epoch > finished:
            signal.raise_signal(number)

    out, settings = tmp_path / "stopped", TINY | {"epochs": 3}
    assert isinstance(train(out, settings, on_step=interrupt), Policy)
    assert len(steps) == finished * TINY["batches"] + 1
    assert len(list(out.glob("checkpoints/*"))) == finished
    train(out)
    train(whole := tmp_path / "whole", settings)
    torch.testing.assert_close(checkpoint(out, 3), checkpoint(whole, 3), atol=0, rtol=0)
    assert [row["iteration"] for row in read_metrics(out / "metrics.csv")] == [1, 2, 3]


@pytest.mark.parametrize("log", ["iteration;best;notes\n1;1;good\n2;;\n", "not a log"])
def test_the_command_resumes_whatever_became_of_the_log(tmp_path, capsys, log):
    train(tmp_path, TINY)
    (tmp_path / "metrics.csv").write_text(log)
    for epochs in (2, 3):
        assert main(["tsp", "train", f"--out={tmp_path}", f"--epochs={epochs}"]) == 0
        assert f"trained to epoch {epochs}" in " ".join(capsys.readouterr().out.split())
    assert [row["iteration"] for row in run_metrics(tmp_path / "metrics.csv")] == [1, 2, 3]
    assert (tmp_path / "metrics.csv").read_text().startswith(log)


def test_diverged_weights_are_never_saved(tmp_path):
    with pytest.raises(EvaluatorError, match="lower learning_rate"):
        train(tmp_path, TINY | {"learning_rate": 1e30, "batches": 1})
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_folder_of_another_network_or_trainer_is_left_alone(tmp_path):
    train(tmp_path, TINY)
    before = (tmp_path / "config.toml").read_text()
    with pytest.raises(ValueError, match="holds another network"):
        train(tmp_path, {"net.layers": 2})
    assert (tmp_path / "config.toml").read_text() == before
    (tmp_path / "config.toml").write_text('game = "connect4"')
    with pytest.raises(FileError, match="something other than a TSP run"):
        train(tmp_path)


def test_the_command_continues_from_weights_and_reports_the_gap(tmp_path, capsys):
    first = train(tmp_path / "first", TINY)
    sets = {"cities": 6, "instances": 1, "seed": 3}
    length = validate(first, [ValidationSet(**sets)])["length_6"]
    (tmp_path / "sets.json").write_text(json.dumps([sets | {"lengths": [length / 1.25]}]))
    arguments = ["tsp", "train", "--epochs", "1", "--set", "learning_rate=1e-12"]
    paths = {
        "out": "second",
        "init": "first",
        "config": "first/config.toml",
        "validation": "sets.json",
    }
    assert main(arguments + [f"--{name}={tmp_path / path}" for name, path in paths.items()]) == 0
    assert f"6 cities {length:.4f} (gap 25.00%)" in capsys.readouterr().out
