"""A user's own net, loss, opponent and one-player game, from the command line."""

import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

import pymcts
from pymcts.arena import load_matches
from pymcts.cli.app import main
from pymcts.nn import save_model

EXAMPLES = Path(__file__).parents[2] / "examples"
NET = f"{EXAMPLES}/transformer.py:Net"
Net = runpy.run_path(str(EXAMPLES / "transformer.py"))["Net"]
GAME = pymcts.make_game("tictactoe")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = tmp_path_factory.mktemp("transformer")
    words = ["--net", NET, "--loss", f"{EXAMPLES}/transformer.py:loss", "--iterations", "2"]
    for setting in (
        "self_play.games=8",
        "data.warm_up=8",
        "optimizer.steps=3",
        "workers.processes=2",
    ):
        words += ["--set", setting]
    assert main(["train", "tictactoe", "--out", str(run), *words]) == 0
    return run


def test_a_transformer_with_extra_heads_is_trained_and_then_played(trained, pymcts_cli):
    assert "loss_policy,loss_result,loss_moves_left" in (trained / "metrics.csv").read_text()
    player = f"{trained}:10,net={NET}"
    assert "Seat 1 plays" in pymcts_cli("play tictactoe", player, typed="b2\n")
    assert "4 played" in pymcts_cli("arena tictactoe --games 4 random", player)
    assert "10 simulations" in pymcts_cli("analyse tictactoe", player)
    assert "torch" in pymcts_cli(
        "bench --seconds 0.01 --batch-size 4 --runtime torch tictactoe", player
    )


def test_advice_is_for_the_command_line(trained, pymcts_cli):
    assert "RUN,net=FILE.py:CLASS" in pymcts_cli("play tictactoe", str(trained), status=2)
    resume = "train tictactoe --out", str(trained)
    assert "resume with --net" in pymcts_cli(*resume, status=2)
    assert "resume with --loss" in pymcts_cli(*resume, "--net", NET, status=2)
    assert "give --game" in pymcts_cli("export", str(trained), "a.onnx", "--net", NET, status=2)
    with pytest.raises(pymcts.FileError, match="module=MyNet"):
        pymcts.load_model(trained)


@pytest.mark.parametrize("is_own", [False, True])
def test_an_export_takes_any_batch_and_is_a_player(trained, pymcts_cli, is_own):
    name = "tictactoe" if is_own else "connect4"
    source, options = (str(trained), ["--net", NET, "--game", name]) if is_own else (name, [])
    pymcts_cli("export", source, "model.onnx", *options)
    model = pymcts.load_model(source, module=Net(GAME) if is_own else None)
    session = onnxruntime.InferenceSession("model.onnx")
    for rows in (1, 100):
        batch = torch.rand(rows, *model.spec.observation_shape).round()
        logits, values = session.run(["logits", "values"], {"observations": batch.numpy()})
        for ours, theirs in zip((logits, values), model(batch), strict=True):
            np.testing.assert_allclose(ours, theirs.detach(), atol=1e-3)
    assert "2 played" in pymcts_cli(f"arena {name} model.onnx:10 random --games 2")
    assert "as named" in pymcts_cli(f"bench {name} model.onnx:10 --seconds 0.01 --batch-size 4")
    assert f"model is for {name}" in pymcts_cli("play othello model.onnx", status=2)
    Path("model.onnx").write_bytes(Path("model.onnx").read_bytes()[:-999])
    assert "damaged" in pymcts_cli(f"play {name} model.onnx", status=2)


def test_a_net_that_branches_on_its_input_is_not_exported(pymcts_cli):
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(18, 9)\n"
        "    def forward(self, x):\n"
        "        logits = super().forward(x.flatten(1))\n"
        "        return logits, logits[:, 0] if x.any() else logits[:, 1]\n"
    )
    save_model(runpy.run_path("net.py")["Net"](), "own.safetensors", game=GAME)
    message = pymcts_cli("export own.safetensors own.onnx --net net.py:Net", status=2)
    assert "reads a number from its input" in message
    assert not Path("own.onnx").exists()


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_plain_state_dict_fills_a_module(pymcts_cli, save):
    net = Net(GAME)
    save(net.state_dict(), "weights.bin")
    for game in (None, GAME):
        loaded = pymcts.load_model("weights.bin", module=Net(GAME), game=game)
        assert all(map(torch.equal, loaded.parameters(), net.parameters()))
        assert not loaded.training
    assert "5 simulations" in pymcts_cli("analyse tictactoe", f"weights.bin:5,net={NET}")
    message = pymcts_cli("analyse tictactoe weights.bin", status=2)
    assert "owner's architecture" in message
    assert "Gomoku" not in message


def test_a_function_plays_in_a_match_and_against_a_person(pymcts_cli):
    bot = f"python:{EXAMPLES}/bot.py:choose"
    assert json.loads(pymcts_cli("arena connect4 --games 10 --json", bot, "random"))["wins"] >= 8
    assert "Seat 1 plays 4" in pymcts_cli("play connect4", bot, typed="1\n")
    assert "does not search" in pymcts_cli("analyse connect4", bot, status=2)
    assert "no class or function chose" in pymcts_cli("play connect4", bot[:-4] + "ose", status=2)


def test_the_games_before_a_functions_failure_are_saved(pymcts_cli):
    Path("bot.py").write_text(
        "import pymcts\n"
        "game, calls = pymcts.make_game('connect4'), iter(range(60))\n"
        "def choose(state): return game.legal_actions(state)[next(calls) * 0]\n"
    )
    message = pymcts_cli("arena connect4 python:bot.py:choose random --save games.json", status=2)
    assert "python:bot.py:choose raised StopIteration() in line 3" in message
    assert load_matches("games.json")[0].games >= 4


def test_evaluate_gives_the_mean_return_and_its_interval(pymcts_cli):
    lake = f"{EXAMPLES}/frozen_lake.py"
    Path("bot.py").write_text("def choose(state): return int('0333000031000210'[state[0]])")
    found = json.loads(pymcts_cli("evaluate --games 600 --json", lake, "python:bot.py:choose"))
    low, high = found["interval"]
    assert low < found["mean_return"] < high < low + 0.08
    assert found["mean_return"] == pytest.approx(14 / 17, abs=0.05)
    assert "mean return" in pymcts_cli("evaluate --games 5", lake, "uct:5")
    assert "pymcts arena" in pymcts_cli("evaluate connect4 random", status=2)
    assert "no observe method" in pymcts_cli("check --games 5", lake)


def test_a_player_that_finishes_no_game_of_costs_has_no_mean_return(pymcts_cli):
    lake = (EXAMPLES / "frozen_lake.py").read_text().replace("range = (0, 1)", "range = None")
    Path("lake.py").write_text(lake)
    Path("bot.py").write_text("def choose(state): return 3")  # Up, which never leaves the top row.
    message = pymcts_cli("evaluate --max-moves 20 lake.py python:bot.py:choose", status=2)
    assert "finished no game" in message


def test_a_function_that_exits_is_named(pymcts_cli):
    Path("bot.py").write_text("import sys\ndef choose(state): sys.exit('engine died')")
    message = pymcts_cli("arena connect4 python:bot.py:choose random", status=2)
    assert "python:bot.py:choose raised SystemExit('engine died')" in message


def test_the_seed_gives_a_nets_first_weights_wherever_it_is_set(pymcts_cli):
    starts = []
    for number, seed in enumerate(["--seed 1", "--set seed=1", "--set seed=2"]):
        pymcts_cli(f"train tictactoe --iterations 0 --out {number} {seed} --net", NET)
        starts.append(Path(f"{number}/untrained.safetensors").read_bytes()[-4000:])
    assert starts[0] == starts[1] != starts[2]


def test_a_net_that_needs_real_positions_is_exported_with_its_game(pymcts_cli):
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Embedding):\n"
        "    def __init__(self): super().__init__(3, 1)\n"
        "    def forward(self, x):\n"
        "        cells = super().forward((x[:, 0] + 2 * x[:, 1]).long()).flatten(1)\n"
        "        return cells, cells.mean(1).tanh()\n"
    )
    save_model(runpy.run_path("net.py")["Net"](), "cells.safetensors", game=GAME)
    export = "export cells.safetensors cells.onnx --net net.py:Net"
    assert "give --game" in pymcts_cli(export, status=2)
    pymcts_cli(f"{export} --game tictactoe")
    assert "can only be a player" in pymcts_cli("export cells.onnx again.onnx", status=2)


def test_analyse_shows_priors_and_lines_and_writes_the_tree(pymcts_cli):
    found = json.loads(pymcts_cli("analyse connect4 --top 7 --json --tree tree.dot --depth 1"))
    assert sum(move["prior"] for move in found["moves"]) == pytest.approx(1, abs=1e-5)
    assert found["moves"][0]["line"] == found["main_line"]
    tried = [move for move in found["moves"] if move["visits"]]
    assert Path("tree.dot").read_text().count(" -> ") == len(tried)


def test_an_unknown_prefix_is_called_unknown(pymcts_cli):
    assert "unknown game 'gym'" in pymcts_cli("check gym:CartPole-v1", status=2)


def test_chess_takes_moves_by_their_squares(pymcts_cli):
    pytest.importorskip("pyspiel")
    command = "analyse openspiel:chess uct:0 --json --top 99 --moves"
    squares = pymcts_cli(f"{command} e2e4 e7e5 g1f3 b8c6 f1c4 f8c5 e1g1")
    assert squares == pymcts_cli(f"{command} e4 e5 Nf3 Nc6 Bc4 Bc5 O-O")
