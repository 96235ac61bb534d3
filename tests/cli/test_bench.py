import json
from pathlib import Path

import pytest

from pymcts.cli.timing import Speed, best

QUICK = "--seconds 0.002 --batch-size 1 --batch-size 4"
TOYS = Path(__file__).parents[1] / "toys.py"


def test_every_setting_is_timed_and_the_best_is_one_of_them(pymcts_cli):
    report = json.loads(pymcts_cli(f"bench tictactoe {QUICK} --threads 3 --runtime torch --json"))
    rows = report["evaluations_per_second"]
    tried = [(row["threads"], row["batch_size"]) for row in rows]
    assert tried == [(threads, size) for threads in (1, 2, 3) for size in (1, 4)]
    assert all(row[use] > 0 for row in rows for use in ("bare_net", "self_play", "one_position"))
    assert report["best"]["self_play"] in rows
    assert report["best"]["one_position"] in rows


def test_the_table_marks_its_advice(pymcts_cli):
    out = pymcts_cli(f"bench {QUICK} --threads 1 --runtime torch", f"{TOYS}:Dice")
    assert out.count("* ") == 4
    assert "* self-play: torch, batch_size=" in out
    assert "of the bare net's best" in out


def test_rollouts_have_no_bare_net(pymcts_cli):
    out = pymcts_cli(f"bench connect4 uct:50 {QUICK} --threads 2")
    assert "* one position: rollouts" in out
    assert "bare net" not in out


def test_a_larger_batch_must_be_clearly_faster():
    rates = {8: (50, 96), 32: (90, 100), 128: (100, 99)}
    speeds = [Speed("torch", 1, size, None, *rates[size]) for size in rates]
    assert best(speeds, "self_play").batch_size == 128
    assert best(speeds, "one_position").batch_size == 8


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("random", "nothing to time"),
        ("uct:5 --runtime onnx", "has no net"),
        ("--runtime tensorrt", "tensorrt"),
        ("--device abacus", "abacus"),
        ("--seconds 0", "--seconds"),
        ("--seconds nan", "--seconds"),
        ("--batch-size 0", "--batch-size"),
    ],
)
def test_mistakes_are_named(pymcts_cli, words, complaint):
    assert complaint in pymcts_cli(f"bench connect4 {words}", status=2)
