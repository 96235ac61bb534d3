"""The steps of `make gpu`, with their targets. Each command runs in a process of its own."""

import os
from dataclasses import dataclass
from pathlib import Path

from gpu_figures import Figures, busy_shares, describe_busy
from gpu_report import ROOT, Outcome, Report, Target, run

STEPS = "tests", "speed", "connect4", "go", "examples"

GO = "go:size=9"
LEADS_OVER_MCTX = {"connect4": ("Connect Four", 2.0), GO: ("Go 9x9", 1.7)}
ERRORS_AFTER_SECONDS = {30: 0.02, 120: 0.01}
SOLVED_SIMULATIONS = 200
GO_SECONDS, GO_GAMES, GO_SIMULATIONS = 120, 400, 32
SPARE_SECONDS = 90  # for a training to start, and to end its last iteration

PEER_PROBE = """
import sys
try:
    import jax, mctx, pgx
    jax.devices(sys.argv[1])
except Exception as error:
    sys.exit(f"{type(error).__name__}: {' '.join(str(error).split()):.200}")
"""


@dataclass(frozen=True, kw_only=True)
class Steps:
    """A method for each of STEPS. None needs another to have run."""

    report: Report
    device: str
    runs: Path
    settings: list[str]
    solved: Path | None
    go_opponent: str
    peer_python: str

    def tests(self) -> None:
        os.environ["PYMCTS_TEST_DEVICE"] = self.device
        cases = sorted(ROOT.glob("tests/devices/*_cases.py"))
        self.report.step("Device tests", 240, "-m", "pytest", "-q", "--tb=short", *cases, shown=1)

    def speed(self) -> None:
        no_peer = self._why_no_peer()
        for game, (name, lead) in LEADS_OVER_MCTX.items():
            ways = {f"Self-play of {name}": []}
            if game == "connect4":
                ways[f"self_play of {name} with a user's net"] = ["--own-net"]
            theirs = None
            for title, flags in ways.items():
                target = Target(f"{title}, against mctx", lead, "{:.2f}x")
                words = "benchmarks/device_speed.py", game, *self._options(), *flags, "--json"
                if not (ours := self.report.step(title, 180, *words).figures):
                    self.report.not_measured(target)
                    continue
                rate = f"{ours['rate'] / 1e6:.2f}M simulations/s"
                if no_peer:
                    self.report.not_measured(target, f"{rate}; mctx was left out: {no_peer}")
                elif theirs := theirs or self._peer(f"mctx on {name}", game, ours["work"]).figures:
                    peer = f"{rate}; mctx {theirs['rate'] / 1e6:.2f}M, at {theirs['batch']:,} games"
                    self.report.measured(target, ours["rate"] / theirs["rate"], peer)
                else:
                    self.report.not_measured(target, f"{rate}; mctx failed")

    def connect4(self) -> None:
        """Two separate runs, since the sizes and the schedule follow `--minutes`."""
        for seconds, error in ERRORS_AFTER_SECONDS.items():
            name, folder = f"Connect Four, {seconds} s", self.runs / f"connect4-{seconds}"
            outcome, figures = self._plain_command(name, "connect4", folder, seconds)
            self._judge_pace(name, folder, outcome, figures)
            work = f"{name}: error at {SOLVED_SIMULATIONS} simulations"
            self._judge_error(Target(work, error, "{:.2%}", is_ceiling=True), folder, figures)

    def go(self) -> None:
        name, folder = f"Go 9x9, {GO_SECONDS} s", self.runs / "go"
        target = Target(f"{name}: score against {Path(self.go_opponent).name}", 0.75, "{:.1%}")
        _, figures = self._plain_command(name, GO, folder, GO_SECONDS)
        players = [f"{player}:{GO_SIMULATIONS}" for player in (folder, self.go_opponent)]
        words = "-m", "pymcts", "arena", GO, *players, "--games", GO_GAMES, "--device", self.device
        if not (
            figures and (match := self.report.step(target.work, 120, *words, "--json").figures)
        ):
            self.report.not_measured(target)
            return
        low, high = match["score_interval"]
        games = f"{match['games']:,} games at {GO_SIMULATIONS} simulations"
        detail = f"95% interval {low:.1%} to {high:.1%}, in {games}. Trained: {figures.sizes()}"
        self.report.measured(target, match["score"], detail)

    def examples(self) -> None:
        few, runs = ("--iterations", 2, "--set", "self_play.games=128"), self.runs
        self._train("A Python game, in processes", 90, "examples/hex.py:Hex", runs / "python", *few)
        own = "--net", "examples/transformer.py:Net", "--loss", "examples/transformer.py:loss"
        self._train("A net and a loss of one's own", 60, "tictactoe", runs / "own", *own, *few)
        tsp = "-m", "pymcts", "tsp", "train", "--out", runs / "tsp", "--epochs", 1
        settings = "--set", "batches=4", "--set", f"device={self.device}"
        self.report.step("The travelling salesman", 60, *tsp, *settings)

    def _options(self) -> list[str]:
        changes = [word for setting in self.settings for word in ("--set", setting)]
        return ["--device", self.device, *changes]

    def _why_no_peer(self) -> str | None:
        probe = run(self.peer_python, "-c", PEER_PROBE, self.device.partition(":")[0], seconds=60)
        if probe.passed:
            return None
        if probe.status is None or not probe.lines:
            return "JAX did not start"
        return probe.lines[-1].text.strip()

    def _peer(self, title: str, game: str, work: dict[str, int]) -> Outcome:
        sizes = [f"--{name}={size}" for name, size in work.items()]
        words = "benchmarks/device_speed_mctx.py", game, "--device", self.device, *sizes, "--json"
        return self.report.step(title, 300, *words, shown=10, python=self.peer_python)

    def _train(self, title: str, seconds: float, game: str, out: Path, *words: object) -> Outcome:
        options = "--out", out, *self._options(), *words
        outcome = self.report.step(title, seconds, "-m", "pymcts", "train", game, *options)
        # A run that falls back to a slower path says so at its start, and still passes.
        notices = [line.text for line in outcome.lines if _is_notice(line.text)]
        if outcome.passed and notices:
            self.report.add(f"```\n{''.join(dict.fromkeys(notices)).strip()}\n```")
        return outcome

    def _plain_command(
        self, name: str, game: str, out: Path, seconds: float
    ) -> tuple[Outcome, Figures | None]:
        title, limit = f"{name} of the plain command", seconds + SPARE_SECONDS
        with busy_shares(self.device) as shares:
            outcome = self._train(title, limit, game, out, "--minutes", seconds / 60)
        if not outcome.passed:
            return outcome, None
        figures = Figures(out)
        self.report.add(describe_busy(shares))
        self.report.add(figures.elo_table())
        return outcome, figures

    def _judge_pace(self, name: str, out: Path, outcome: Outcome, figures: Figures | None) -> None:
        rate = Target(f"{name}: simulations a second", 5, "{:.2f}M")
        start = Target(f"{name}: until the first games", 5, "{:.1f} s", is_ceiling=True)
        renewal = Target(f"{name}: between new weights", 1, "{:.2f} s", is_ceiling=True)
        if figures is None:
            for target in rate, start, renewal:
                self.report.not_measured(target)
            return
        millions = figures.simulations / 1e6
        whole = f"{millions / outcome.seconds:.2f}M with start-up and exit"
        self.report.measured(rate, millions / figures.seconds, f"from the first games on; {whole}")
        if announced := [line for line in outcome.lines if line.text.startswith("runtime:")]:
            written = (out / "config.toml").stat().st_mtime - outcome.began
            detail = (
                "to the `runtime:` line, which follows their start and a trial of the learner's "
                f"graph; {written:.1f} s to config.toml, which is written just before they start"
            )
            self.report.measured(start, announced[0].seconds, detail)
        else:
            self.report.not_measured(start, "the run printed no `runtime:` line")
        detail = f"the mean of {figures.iterations:,} iterations"
        self.report.measured(renewal, figures.seconds / figures.iterations, detail)

    def _judge_error(self, target: Target, out: Path, figures: Figures | None) -> None:
        if self.solved is None:
            self.report.not_measured(target, "no solved positions; name their folder with --solved")
            return
        words = "benchmarks/solved_positions.py", self.solved, out, "--device", self.device
        words += "--simulations", 0, SOLVED_SIMULATIONS, "--json"
        if figures and (errors := self.report.step(target.work, 90, *words).figures):
            alone, searched = errors[str(out)].values()
            self.report.measured(target, searched, f"{alone:.1%} alone. Trained: {figures.sizes()}")
        else:
            self.report.not_measured(target)


def _is_notice(line: str) -> bool:
    return line.startswith("runtime:") or "warning:" in line.lower()
