"""How the commands choose an accelerator."""

import io
import json
import warnings

import pytest
from devices.chosen import (
    NAME,
    needs_graphs,
    only_standin,
    standin,
)

from pymcts.cli.app import main
from pymcts.nn import devices

pytestmark = needs_graphs


@pytest.mark.parametrize(
    "words",
    [
        ["arena", "connect4", "connect4:2", "random", "--games", "4"],
        ["analyse", "connect4", "connect4:8"],
        ["play", "connect4", "connect4:4", "--seat", "1"],
    ],
    ids=lambda words: words[0],
)
def test_commands_take_a_device(words, calls, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("q\n"))
    assert main([*words, "--device", "cpu"]) == 0
    assert not calls
    assert main([*words, "--device", NAME]) == 0
    assert calls


@pytest.mark.parametrize("is_large", [True, False])
def test_commands_take_the_device_for_a_large_net(is_large, cities, calls, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_MULTIPLICATIONS_WORTH_A_CALL", 1 if is_large else 1e12)
    for words in (
        ["analyse", "connect4", "connect4:2"],
        ["tsp", "solve", str(cities), "--method", "x8"],
    ):
        assert main([*words, "--json"]) == 0
        out, err = capsys.readouterr()
        assert json.loads(out)
        assert (f"runs on {devices.choose_device(None)};" in err) == is_large
    assert bool(calls) == is_large


@only_standin
def test_a_device_that_is_reported_but_broken_gives_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(standin.Settings, "fault", "out of memory\nand much more")
    monkeypatch.setattr(devices, "_MULTIPLICATIONS_WORTH_A_CALL", 1)
    words = ["analyse", "connect4", "connect4:2"]
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        assert main(words) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(
        "using the CPU, since standin is reported but does not work: out of memory"
    )
    assert main([*words, "--device", NAME]) == 2
    assert capsys.readouterr().err == "pymcts: device: 'standin' cannot be used: out of memory\n"
