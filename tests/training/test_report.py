import importlib.util
import os
import subprocess
import sys
import warnings

import pytest
from training.loopback import isolated
from training.tiny import command, run

from pymcts.cli.app import main
from pymcts.errors import FileError
from pymcts.runs.metrics import MetricsFile, read_metrics
from pymcts.runs.picture import draw
from pymcts.runs.report import summary


def test_columns_may_join_later_and_a_resume_drops_later_rows(tmp_path):
    metrics = MetricsFile(path := tmp_path / "metrics.csv", keep_through=0)
    for row in ({"iteration": 1, "games": 10**9}, {"iteration": 2, "loss": 0.5}, {"iteration": 3}):
        metrics.append(row)
    MetricsFile(path, keep_through=2)
    assert path.read_text() == "iteration,games,loss,version\n1,1000000000,,1\n2,,0.5,1\n"


def test_spaces_and_windows_line_ends_change_nothing(tmp_path):
    (tmp_path / "metrics.csv").write_bytes(b"\xef\xbb\xbfiteration, loss\r\n1, 0.5\r\n  \r\n")
    assert read_metrics(tmp_path / "metrics.csv") == [{"iteration": 1, "loss": 0.5}]


@pytest.mark.parametrize(
    "text", ["", "a;b\n1;2\n", "iteration\nx\n", "iteration\n1,2\n", "iteration\nnan\n"]
)
def test_what_is_no_metrics_file_is_refused(tmp_path, text):
    (tmp_path / "metrics.csv").write_text(text)
    with pytest.raises(FileError, match="is not a metrics file"):
        read_metrics(tmp_path / "metrics.csv")


def test_report_draws_several_runs(tmp_path, capsys):
    runs = [tmp_path / "_a", tmp_path / r"$\b$"]
    rows = run(runs[0], 2, {"evaluation.every": 1})
    run(runs[1], 1, {"data.warm_up": 999})
    assert main(["report", *map(str, runs)]) == 0
    assert (runs[0] / "report.png").read_bytes().startswith(b"\x89PNG")
    first, second, _ = capsys.readouterr().out.splitlines()
    assert f"{rows[1]['reference_score']:.0%} against reference" in first
    assert "no training step yet" in second

    drawn = [[list(line.get_ydata()) for line in axes.lines] for axes in draw({"a": rows}).axes]
    names = "v_policy_loss", "value_loss", "reference_score", "simulations_per_second"
    for curves, name in zip(drawn, names, strict=True):
        assert [row[name] for row in rows] in curves
    assert main(["report", str(tmp_path / "absent")]) == 2


def test_the_summary_dates_a_score_that_is_not_the_last_iterations():
    rows = [{"iteration": 1, "reference_score": 0.6}, {"iteration": 2, "gate_score": 0.5}]
    assert summary(rows).endswith("60% against reference at iteration 1, 50% against gate")


def test_a_columns_name_stays_text(tmp_path, capsys):
    header = 'iteration,seconds,"$\\b$,[red]\x1b[2J_score",version\n'
    (path := tmp_path / "metrics.csv").write_text(header + "1,5,0.5,1\n")
    with warnings.catch_warnings(action="ignore"):  # The font has no glyph for the escape.
        assert main(["report", str(tmp_path)]) == 0
    assert "against $\\b$,[red]\\x1b[2J" in capsys.readouterr().out
    MetricsFile(path, keep_through=1).append({"iteration": 2})
    assert path.read_text().startswith(header)


def test_tensorboard_gets_the_metrics(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    rows = run(tmp_path, 2, {"log.tensorboard": True})
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([row["loss"] for row in rows])


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("wandb"), reason="needs the wandb extra")
def test_wandb_gets_the_metrics_offline(tmp_path):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    words = isolated(*command(tmp_path / "run", 2, {"log.wandb": "project"}))
    subprocess.run(words, env=os.environ | offline, check=True)
    (log,) = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    assert log.read_bytes().count(b"v_policy_loss") >= 2


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("wandb"), reason="needs the wandb extra")
def test_the_users_own_wandb_run_stays_open_and_apart(tmp_path):
    script = """
import pathlib, wandb
from pymcts.runs.trackers import wandb_tracker

with wandb.init(project="mine") as mine:
    with wandb_tracker(pathlib.Path("."), "project", {"game": "tictactoe"}) as track:
        track({"iteration": 1, "loss": 0.5})
    assert wandb.run is mine
    wandb.log({"accuracy": 1})
"""
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    words = isolated(sys.executable, "-c", script)
    subprocess.run(words, env=os.environ | offline, cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("wandb/offline-run-*/*.wandb"))) == 2


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ValueError, match=r"log.wandb needs wandb; run `pip install wandb`"):
        run(tmp_path, 1, {"log.wandb": "project"})


def test_the_report_loads_no_torch(tmp_path):
    (tmp_path / "metrics.csv").write_text("iteration,seconds,loss\n1,5,0.5\n")
    script = """
import sys
from pymcts.cli.app import main

assert "matplotlib" not in sys.modules
assert main(["report", "."]) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
