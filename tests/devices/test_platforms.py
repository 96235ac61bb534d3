"""What Windows, macOS and their GPUs do differently, as far as it can be imitated here."""

import multiprocessing
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch
from training.tiny import learn, learner_of, played, run

from pymcts import PlayConfig, SearchConfig, Uniform, _core, make_game
from pymcts._support import files
from pymcts.games.adapters.plugin import compiled
from pymcts.nn.devices import CPU, send
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.runs.metrics import MetricsFile, read_metrics
from pymcts.runs.run import RunFolder
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.lanes.processes import Processes

GAME = make_game("tictactoe")


def small_model():
    torch.manual_seed(0)
    return Model(ModelSpec.of(GAME, "tictactoe", net={"blocks": 1, "channels": 4}))


@pytest.mark.parametrize(("kind", "is_last"), [("cuda", True), ("mps", False)])
def test_channels_are_not_last_on_mps(kind, is_last, monkeypatch):
    """Batch norm's gradients are wrong there in that layout."""
    move, ones = Model.to, torch.ones
    monkeypatch.setattr(Model, "to", lambda self, *device, **layout: move(self, CPU, **layout))
    monkeypatch.setattr(torch, "ones", lambda size, **options: ones(size))
    model = small_model()
    learner_of(model, device=torch.device(kind))
    assert model.net.tower[0].weight.is_contiguous() != is_last


def test_a_copy_to_mps_is_never_left_under_way(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, non_blocking: non_blocking)
    assert [send(torch.ones(1), torch.device(kind)) for kind in ("mps", "xpu")] == [False, True]


def test_steps_in_bfloat16_learn_about_as_those_in_float32():
    losses = []
    for passes in ("torch", "half"):
        learner = learner_of(small_model(), "muon", passes=passes)
        losses.append(learn(learner, played(GAME), steps=20, name="muon")["loss"])
        assert {weight.dtype for weight in learner.model.parameters()} == {torch.float32}
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


@pytest.fixture
def held(monkeypatch):
    """Names in this set are open in another program, which on Windows bars writing to them."""
    names = set()

    def guard(method, bars):
        def guarded(path, *arguments, **options):
            if bars(path, *arguments):
                raise PermissionError(13, "Permission denied")
            return original(path, *arguments, **options)

        original = getattr(Path, method)
        monkeypatch.setattr(Path, method, guarded)

    guard("open", lambda path, mode="r", *_: path.name in names and mode[0] != "r")
    guard("replace", lambda path, target: target.name in names)
    for method in ("rename", "unlink"):
        guard(method, lambda path, *_: path.name in names)
    monkeypatch.setattr(files, "_WAITS", (0, 0))
    return names


def test_a_file_that_is_held_for_a_moment_is_replaced_afterwards(held, tmp_path, monkeypatch):
    held.add("model")
    monkeypatch.setattr(files.time, "sleep", lambda _: held.clear())
    files.write_atomically(tmp_path / "model", b"new")
    assert (tmp_path / "model").read_bytes() == b"new"


def test_a_run_goes_on_while_a_spreadsheet_holds_its_metrics(held, tmp_path, caplog):
    settings = {"evaluation.every": 3}  # That match adds columns, so the file has to be rewritten.
    run(tmp_path, 3, settings, on_iteration=lambda _: held.add("metrics.csv"))
    assert caplog.text.count("the new rows wait in") == 1
    assert len(run(tmp_path, 4, settings)) == 1
    assert [row["iteration"] for row in RunFolder(tmp_path).rows()] == [1, 2, 3, 4]

    rows = run(tmp_path, 6, settings, on_iteration=lambda _: held.clear())
    assert [row["iteration"] for row in rows] == [1, 2, 3, 4, 5, 6]
    assert [row["iteration"] for row in rows if "reference_score" in row] == [3, 6]
    assert [path.name for path in tmp_path.glob("*.csv")] == ["metrics.csv"]


def test_waiting_rows_past_the_checkpoint_are_dropped_too(held, tmp_path):
    file = MetricsFile(path := tmp_path / "metrics.csv", keep_through=0)
    for iteration in (1, 2, 3):
        file.append({"iteration": iteration})
        held.add(path.name)
    held.clear()
    MetricsFile(path, keep_through=2).append({"iteration": 3, "again": 1})
    assert read_metrics(path) == [{"iteration": 1}, {"iteration": 2}, {"iteration": 3, "again": 1}]


def test_an_old_checkpoint_that_is_held_is_deleted_later(held, tmp_path):
    run(tmp_path, 1, {"log.keep_checkpoints": 2, "data.window_iterations": 1})
    held.add("000001.safetensors")
    run(tmp_path, 5)
    assert 1 in RunFolder(tmp_path).checkpoints.iterations()
    held.clear()
    run(tmp_path, 6)
    assert 1 not in RunFolder(tmp_path).checkpoints.iterations()


def test_a_failing_tracker_does_not_end_the_run(tmp_path, monkeypatch, caplog):
    pytest.importorskip("tensorboard")
    monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter.add_scalar", lambda *_: 1 / 0)
    assert len(run(tmp_path, 2, {"log.tensorboard": True})) == 2
    assert caplog.text.count("a tracker failed") == 1


@pytest.mark.slow
def test_workers_notice_the_trainers_end_without_its_process_id():
    """On Windows `os.getppid` never changes. Here it does not either, since this process lives."""
    with closing(Processes(Lane(GAME, 1, "cpu"), 1, 1, takes_turns=False)) as lanes:
        job = SelfPlayJob(range(1), 0, SearchConfig(1), PlayConfig())
        lanes.start(job, Uniform())(lambda _: None)
        (process,) = lanes._processes
        lanes._lifeline[1].close()
        assert multiprocessing.connection.wait([process.sentinel], timeout=60)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("nm"), reason="reads ELF symbols")
def test_the_engine_and_a_plug_in_both_export_the_type_of_game_errors():
    """Apple's libc++ would otherwise take them for two types."""
    plug_in = compiled(Path(__file__).parents[2].absolute() / "examples" / "hex.cpp")
    for library in (_core.__file__, plug_in):
        words = ["nm", "--dynamic", "--demangle", "--defined-only", library]
        assert "typeinfo for pymcts::GameError" in subprocess.check_output(words, text=True)


def test_make_gpu_says_that_there_is_none_and_fails(tmp_path):
    if torch.accelerator.is_available():
        pytest.skip("there is one")
    script = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
    words = [sys.executable, script, "--out", tmp_path / "report.md"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1
    assert "finds no GPU" in done.stderr
