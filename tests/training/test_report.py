import importlib.util
import os
import subprocess
import sys

import pytest
from training.loopback import isolated
from training.tiny import command, run

from pymcts.cli.app import main
from pymcts.errors import FileError
from pymcts.training.metrics import MetricsFile, read_metrics
from pymcts.training.report import draw


def test_columns_may_join_later_and_a_resume_drops_later_rows(tmp_path):
    metrics = MetricsFile(path := tmp_path / "metrics.csv", keep_through=0)
    for row in ({"iteration": 1, "games": 10**9}, {"iteration": 2, "loss": 0.5}, {"iteration": 3}):
        metrics.append(row)
    MetricsFile(path, keep_through=2)
    assert path.read_text() == "iteration,games,loss\n1,1000000000,\n2,,0.5\n"


def test_spaces_and_windows_line_ends_change_nothing(tmp_path):
    (tmp_path / "metrics.csv").write_bytes(b"\xef\xbb\xbfiteration, loss\r\n1, 0.5\r\n  \r\n")
    assert read_metrics(tmp_path / "metrics.csv") == [{"iteration": 1, "loss": 0.5}]


@pytest.mark.parametrize("text", ["", "a;b\n1;2\n", "iteration\nx\n", "iteration\n1,2\n"])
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


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ValueError, match=r"log.wandb needs wandb; run `pip install wandb`"):
        run(tmp_path, 1, {"log.wandb": "project"})
