"""The effect of each option on a whole run."""

import subprocess
import sys

import pytest
import torch
from training.tiny import TINY, arguments, command, run, same_samples, same_weights, samples

from pymcts import MCTS, SearchConfig, load_model, make_game
from pymcts.arena import Player, play_match
from pymcts.cli.app import main
from pymcts.errors import Error, FileError
from pymcts.nn import save_model
from pymcts.nn.networks import layers_of, value_layer
from pymcts.nn.symmetry import Symmetries
from pymcts.training import train
from pymcts.training.evaluation import Evaluation
from pymcts.training.folder import TrainingFolder

SLAP_COLUMNS = (
    "loss entropy value_loss policy_loss kl lr_multiplier explained_var_old explained_var_new "
    "v_loss v_entropy v_value_loss v_policy_loss"
)


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(2, 4, 1)
        self.layer = torch.nn.Linear(36, 10)

    def forward(self, planes):
        outputs = self.layer(self.convolution(planes).view(-1, 36))
        return outputs[:, :9], outputs[:, 9].tanh()


def test_training_beats_the_untrained_net(tmp_path):
    settings = {"net.channels": 16, "net.blocks": 1, "self_play.games": 100, "optimizer.steps": 40}
    run(tmp_path, 3, settings | {"optimizer.batch_size": 64, "search.simulations": 24})
    trained, untrained = (
        Player(name, load_model(tmp_path / name), SearchConfig(0))
        for name in ("model.safetensors", "untrained.safetensors")
    )
    match = play_match(make_game("tictactoe"), trained, untrained, games=100, threads=1)
    assert match.score_interval[0] > 0.5


def test_the_command_fills_a_run_folder(tmp_path, capsys):
    out = tmp_path / "[red]run"
    assert main(arguments(out, 2)) == 0
    shown = capsys.readouterr()
    assert "[red]run: 2 iterations, 12 games" in shown.out
    assert "runtime: native for self-play, native for learning, on cpu" in shown.out
    assert not shown.err
    header = (out / "metrics.csv").read_text().splitlines()[0].split(",")
    phases = "self_play_seconds training_seconds evaluation_seconds simulations_per_second"
    assert set(f"{SLAP_COLUMNS} {phases}".split()) <= set(header)
    assert same_weights(out, out / "checkpoints/000002.safetensors")
    assert not same_weights(out, out / "untrained.safetensors")


def test_a_piped_run_shows_its_progress(tmp_path, capsys):
    main(arguments(tmp_path, 2))
    _, heading, first, *_, invitation = capsys.readouterr().out.splitlines()
    assert heading.split()[:3] == ["iter", "minutes", "games"]
    assert first.split()[::2][:2] == ["1", "6"]
    assert invitation.startswith("Play it:")


def test_a_run_goes_on_when_its_pipe_is_closed(tmp_path):
    with subprocess.Popen(command(tmp_path, 3), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
    assert TrainingFolder(tmp_path).checkpoints.iterations()[-1] == 3


def test_a_run_without_a_step_says_so_and_invites_nobody_to_play(tmp_path, capsys):
    assert main(arguments(tmp_path, 1, {"data.warm_up": 999})) == 0
    shown = capsys.readouterr()
    assert "never took a training step" in shown.err
    assert "Play it" not in shown.out


@pytest.mark.parametrize(
    "extra",
    [
        ["--set", "net.block=1"],
        ["--set", "device=abacus"],
        ["--set", "data.window_mb=0.0001"],
        ["--set", "data.window_mb=1e308"],
        ["--set", "play.first_moves=[99]"],
        ["--set", "stages=[{iteration=50, self_play.batch_size=99999}]"],
        ["--config", "absent.toml"],
        ["--init", "absent"],
        ["--minutes", "1"],
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(tmp_path, capsys, extra):
    assert main(arguments(tmp_path / "run") + extra) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_the_command_asks_for_passive_waiting_before_torch_loads(tmp_path):
    spy = (
        "import os, sys; from pymcts.cli.app import main\n"
        "def hook(event, details):\n"
        "    if event == 'import' and details[0] == 'torch':\n"
        "        os._exit(os.environ.get('OMP_WAIT_POLICY') != 'PASSIVE')\n"
        "os.environ.pop('OMP_WAIT_POLICY', None); sys.addaudithook(hook)\n"
        "main(['train', 'tictactoe', '--iterations', '0']); sys.exit(3)"
    )
    assert subprocess.run([sys.executable, "-c", spy], cwd=tmp_path, timeout=60).returncode == 0


def test_minutes_end_the_run_and_the_callers_torch_is_untouched(tmp_path):
    generator, threads, rows = torch.get_rng_state(), torch.get_num_threads(), []
    train("tictactoe", tmp_path, minutes=1e-9, settings=TINY, on_iteration=rows.append)
    assert len(rows) == 1
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.get_num_threads() == threads


def test_the_seed_decides_the_run(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run(tmp_path / name, seed=seed)
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert not same_samples(tmp_path / "a", tmp_path / "c", 1)


def test_an_own_module_is_trained_in_place_and_resumes(tmp_path):
    torch.manual_seed(0)
    net, planes = Own(), torch.rand(2, 2, 3, 3)
    before = net(planes)[0]
    run(tmp_path, net=net)
    assert not torch.equal(net(planes)[0], before)
    assert torch.equal(load_model(tmp_path, module=Own())(planes)[0], net(planes)[0])
    with pytest.raises(ValueError, match="your own module"):
        run(tmp_path, 2)
    assert len(run(tmp_path, 2, {"evaluation.every": 1}, net=Own())) == 2


def test_no_step_is_taken_before_the_warm_up_is_over(tmp_path):
    rows = run(tmp_path, 3, {"data.warm_up": 60})  # Six games give 30 to 54 samples.
    assert ["steps" in row for row in rows] == [row["window"] >= 60 for row in rows]
    assert "steps" not in rows[0]
    assert "steps" in rows[2]


def test_a_later_stage_changes_the_window_and_the_steps(tmp_path):
    stage = {"iteration": 2, "data.window_samples": 40, "optimizer.steps": 5}
    rows = run(tmp_path, 2, {"data.window_samples": 20, "stages": [stage]})
    assert [(row["window"], row["steps"]) for row in rows] == [(20, 3), (40, 5)]


def test_the_net_that_plays_and_is_saved_is_an_average_of_the_learners(tmp_path):
    run(tmp_path, 1, {"optimizer.average": 0.005})
    checkpoint = TrainingFolder(tmp_path).checkpoints.load(1)
    first = load_model(tmp_path / "untrained.safetensors").state_dict()
    mixed = {key: x.lerp(first[key], 0.005) for key, x in checkpoint.group("learner").items()}
    torch.testing.assert_close(load_model(tmp_path).state_dict(), mixed, rtol=0, atol=0)
    assert same_weights(tmp_path, tmp_path / "checkpoints/000001.safetensors")


@pytest.mark.parametrize("head", ["dense", "pooled"])
def test_dead_units_of_the_value_head_come_back(tmp_path, head):
    def hidden_units(model):
        seen = []
        value_layer(model.net).register_forward_pre_hook(lambda _, given: seen.append(given[0]))
        values = model(samples(tmp_path / "run", 16)["observations"])[1]
        return (seen[0].amax(0) > 0).sum(), values

    run(tmp_path / "old", 0, {"net.value_head": head, "net.hidden": 32})
    dying = load_model(tmp_path / "old")
    layers_of(dying.net.value)[-2].bias.data[8:] = -100
    save_model(dying, tmp_path / "dying.safetensors")
    still = {"optimizer.rate": 1e-12, "net.hidden": 32}
    run(tmp_path / "run", 16, still, init=tmp_path / "dying.safetensors")
    (few, before), (many, after) = map(hidden_units, (dying, load_model(tmp_path / "run")))
    assert few <= 8 < 28 <= many
    torch.testing.assert_close(after, before)


def test_merging_trains_on_distinct_positions(tmp_path):
    (row,) = run(tmp_path, 1, {"data.merge": "average"})
    assert (
        row["trained_on"] == len(samples(tmp_path, 1)["observations"].unique(dim=0)) < row["window"]
    )


def test_init_takes_weights_shape_and_replay(tmp_path):
    earlier = run(tmp_path / "a", 2, {"symmetry.mode": "replace", "net.stem": 1})
    rows = run(tmp_path / "b", 1, {"data.window_iterations": 2}, init=tmp_path / "a")
    assert same_weights(tmp_path / "a", tmp_path / "b/untrained.safetensors")
    assert load_model(tmp_path / "b").canonical
    assert rows[0]["window"] == earlier[1]["new_samples"] + rows[0]["new_samples"]
    (row,) = run(tmp_path / "c", init=tmp_path / "a/model.safetensors")
    assert row["window"] == row["new_samples"]
    with pytest.raises(FileError, match="the model is for tictactoe"):
        run(tmp_path / "d", game="connect4", init=tmp_path / "a")


def test_each_symmetry_mode_trains_differently(tmp_path):
    modes = ("none", "augment", "replace", "add")
    assert len({run(tmp_path / m, 1, {"symmetry.mode": m})[0]["loss"] for m in modes}) == 4
    symmetries = Symmetries.of(make_game("tictactoe"))
    for mode in modes:
        stored = samples(tmp_path / mode, 1)["observations"]
        assert torch.equal(symmetries.canonical(stored)[0], stored) == (mode == "replace")


def test_slap_shares_evaluations_between_symmetric_positions(tmp_path):
    game, evaluations = make_game("tictactoe"), {}
    for mode in ("augment", "replace"):
        run(tmp_path / mode, 0, {"symmetry.mode": mode})
        search = MCTS(game, load_model(tmp_path / mode), SearchConfig(0), threads=1)
        corners = [game.next_state(game.initial_state(), cell) for cell in (0, 2, 6, 8)]
        evaluations[mode] = sum(each.stats.evaluations for each in search.search_many(corners))
    assert evaluations == {"augment": 4, "replace": 1}


def test_canonical_openings_and_extra_planes(tmp_path):
    run(tmp_path, 1, {"symmetry.canonical_openings": True, "symmetry.planes": "centred"})
    played = samples(tmp_path, 1)
    openings = played["policies"][played["observations"].sum((1, 2, 3)) == 0]
    assert openings.sum(0).nonzero().flatten().tolist() == [0, 1, 4]
    assert load_model(tmp_path).net.tower[0].in_channels == 6


@pytest.mark.parametrize(
    "change",
    [{"search.noise": {"losing_weight": 1.0}}, {"play.move_noise": {"weight": 0.9}}],
    ids=["root noise weighted by value", "noise on the played move"],
)
def test_noise_settings_reach_self_play(tmp_path, change):
    run(tmp_path / "plain")
    run(tmp_path / "noisy", 1, change)
    assert not same_samples(tmp_path / "plain", tmp_path / "noisy", 1)


def test_the_gate_keeps_the_best_net_until_one_beats_it(tmp_path, monkeypatch):
    scores = iter([0.5, 0.6, 0.5, 0.5])  # A net that draws every game is not better.
    monkeypatch.setattr(Evaluation, "_match", lambda *_: {"gate_score": next(scores)})
    rows = run(tmp_path, 4, {"evaluation.gate": 0.55, "log.keep_checkpoints": 2})
    assert [row["accepted"] for row in rows] == [0, 2, 2, 2]
    assert TrainingFolder(tmp_path).checkpoints.iterations() == [2, 3, 4]
    assert same_weights(tmp_path, tmp_path / "checkpoints/000002.safetensors")


def test_a_rejected_net_does_not_play(tmp_path):
    (first, _) = run(tmp_path / "gated", 2, {"evaluation.gate": 1.0, "evaluation.games": 20})
    assert first["gate_low"] < first["gate_score"] < 1
    run(tmp_path / "idle", 2, {"data.warm_up": 999})
    assert same_samples(tmp_path / "gated", tmp_path / "idle", 2)


def test_the_reference_net_is_fixed_and_the_ladder_is_played(tmp_path):
    settings = {"evaluation.every": 1, "evaluation.reference": 1, "evaluation.ladder": [1, 300]}
    rows = run(tmp_path, 2, settings | {"evaluation.games": 20, "evaluation.simulations": 2})
    assert ["reference_score" in row for row in rows] == [False, True]
    assert same_weights(
        tmp_path / "reference.safetensors", tmp_path / "checkpoints/000001.safetensors"
    )
    assert rows[1]["pure1_score"] > rows[1]["pure300_score"]


def test_any_player_can_be_the_reference(tmp_path):
    settings = {"evaluation.every": 1, "evaluation.simulations": 200, "evaluation.games": 20}
    (row,) = run(tmp_path, 1, settings | {"evaluation.reference": "random"})
    assert row["reference_low"] > 0.5


def test_the_searchs_canonical_form_is_the_models(tmp_path):
    """The trainer skips the model's own SLAP step, trusting the search to have taken it."""
    game = make_game("tictactoe")
    run(tmp_path, 0, {"symmetry.mode": "replace"})
    model, corner = load_model(tmp_path), game.next_state(game.initial_state(), 8)
    state = game.next_state(corner, 5)
    prior = MCTS(game, model.for_canonical_input(), SearchConfig(0)).search(state).policy
    logits, legal = model(torch.tensor(game.observe(state)[None]))[0][0], game.legal_actions(state)
    assert prior[legal] == pytest.approx(logits[legal].softmax(0).tolist(), abs=1e-6)


def test_a_config_that_contradicts_init_is_refused_at_the_start(tmp_path):
    run(tmp_path / "a", 0)
    (tmp_path / "b.toml").write_text("net.stem = 5")
    with pytest.raises(FileError, match="does not fit the network"):
        run(tmp_path / "b", init=tmp_path / "a", config=tmp_path / "b.toml")


def test_a_reference_with_other_planes_is_shown_its_own(tmp_path):
    run(tmp_path / "a", 0, game="gomoku:size=3,connect=3,planes=slap")
    settings = {"evaluation.every": 1, "evaluation.reference": f"{tmp_path / 'a'}:2"}
    (row,) = run(tmp_path / "b", 1, settings, game="gomoku:size=3,connect=3")
    assert "reference_score" in row


def test_a_users_module_gets_its_last_good_weights_back_after_divergence(tmp_path):
    net = Own()
    run(tmp_path, 1, net=net)
    good = {name: weight.clone() for name, weight in net.state_dict().items()}
    with pytest.raises(Error, match="diverged"):
        run(tmp_path, 2, {"optimizer.rate": 1e20}, net=net)
    torch.testing.assert_close(net.state_dict(), good, rtol=0, atol=0)
