"""The commands that play, in a process where torch cannot be imported."""

import json
import re
import subprocess
import sys
from urllib.request import urlopen

import pytest

import pymcts
from pymcts.cli.app import main
from pymcts.nn import save_model
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec

MAIN = "from pymcts.cli.app import main; status = main(sys.argv[1:])"
BLOCKED = f"import sys; sys.modules['torch'] = None; {MAIN}; sys.exit(status)"
UNUSED = f"import sys; {MAIN}; sys.exit(status or 'torch' in sys.modules)"


def run(*words, typed="", program=BLOCKED):
    command = [sys.executable, "-c", program, *map(str, words)]
    return subprocess.run(command, input=typed, capture_output=True, text=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    assert main(["train", "tictactoe", "--iterations", "1", "--out", str(folder)]) == 0
    return folder


@pytest.mark.parametrize("program", [BLOCKED, UNUSED], ids=["blocked", "unused"])
@pytest.mark.parametrize(
    ("words", "typed", "output"),
    [
        ("engine othello othello", "genmove black\nquit\n", r"= [C-F][3-6]"),
        ("engine gomoku:size=8", "START 8\nBEGIN\nEND\n", r"OK\n(.*\n)*\d,\d"),
        ("play connect4 connect4:8 --seat 1", "q\n", r"X"),
        ("arena connect4 connect4:8,runtime=native random --games 4", "", "4 won"),
    ],
)
def test_a_bundled_net_plays(words, typed, output, program):
    done = run(*words.split(), typed=typed, program=program)
    assert done.returncode == 0, done.stderr
    assert re.search(output, done.stdout, re.IGNORECASE)


@pytest.mark.parametrize("budget", ["50", "10000"], ids=["small", "worth_a_gpu"])
def test_the_analysis_is_the_same_as_with_torch(budget, capsys):
    words = ["analyse", "connect4", f"connect4:{budget}", "--moves", "4", "--json"]
    assert main([*words, "--device", "cpu"]) == 0
    without, usual = json.loads(run(*words).stdout), json.loads(capsys.readouterr().out)
    assert without["moves"] == usual["moves"]


def test_an_onnx_file_plays(trained, tmp_path):
    assert main(["export", str(trained), str(tmp_path / "net.onnx")]) == 0
    done = run("arena", "tictactoe", f"{tmp_path}/net.onnx:8", f"{trained}:8", "--games", "2")
    assert done.returncode == 0, done.stderr


def test_the_page_is_served_for_a_run(trained):
    words = [sys.executable, "-c", BLOCKED, "serve", "tictactoe", str(trained), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            with urlopen(server.stdout.readline().split()[1]) as reply:
                assert b"<html" in reply.read()
        finally:
            server.terminate()


def test_what_needs_torch_says_so(tmp_path):
    game = pymcts.make_game("tictactoe")
    spec = ModelSpec.of(game, "tictactoe", net={}, planes="centred")
    save_model(Model(spec), path := tmp_path / "net.safetensors")
    for words, cause in [
        (["play", "tictactoe", path], "needs torch, since it preprocesses its input"),
        (["play", "connect4", "connect4,runtime=torch"], "needs torch, since its runtime"),
        (["train", "connect4", "--out", tmp_path / "run"], "this needs torch"),
    ]:
        done = run(*words)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert cause in done.stderr
