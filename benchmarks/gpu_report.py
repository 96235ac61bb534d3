"""Runs the commands of `make gpu`, and writes down what they said and which targets they met."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
LINES_OF_A_FAILURE = 60


class Line(NamedTuple):
    seconds: float
    """From the start of the command to its printing."""
    text: str


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it ran out of time."""
    began: float
    """By `time.time`, to compare with the times of files."""
    seconds: float
    lines: list[Line]

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        return "".join(line.text for line in self.lines)

    def split(self) -> tuple[str, Any]:
        """What it said, and the JSON object among that, if any."""
        text = self.text
        for brace in re.finditer(r"^\{", text, re.MULTILINE):
            try:
                figures, end = json.JSONDecoder().raw_decode(text, brace.start())
            except json.JSONDecodeError:
                continue
            return text[: brace.start()] + text[end:].lstrip(), figures
        return text, None

    @property
    def figures(self) -> Any:
        """Those of a command with `--json`. None if it failed."""
        return self.split()[1] if self.passed else None


def run(python: str, *words: object, seconds: float) -> Outcome:
    lines: list[Line] = []
    date, began = time.time(), time.monotonic()
    process = subprocess.Popen(
        [python, *map(str, words)],
        cwd=ROOT,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # so that its compilers and workers can be ended with it
    )

    def read() -> None:
        with process.stdout as output:
            for text in output:
                lines.append(Line(time.monotonic() - began, text))

    reader, status = threading.Thread(target=read, daemon=True), None
    reader.start()
    try:
        status = process.wait(max(seconds, 0))
    except subprocess.TimeoutExpired:
        pass
    finally:
        if status is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    elapsed = time.monotonic() - began
    reader.join(5)  # A worker that outlives the command would keep the pipe open.
    return Outcome(status, date, elapsed, lines.copy())


@dataclass(frozen=True)
class Target:
    work: str
    bound: float
    form: str
    """Shows the bound and the figure, as in "{:.1%}"."""
    is_ceiling: bool = False


class Report:
    """Keeps the report on disk up to date, in case a later step hangs."""

    def __init__(self, path: Path, heading: str, seconds: float) -> None:
        self.failed: list[str] = []
        self._path, self._heading = path, heading
        self._rows: list[str] = []
        self._sections: list[str] = []
        self._deadline = time.monotonic() + seconds
        print(heading, end="\n\n", flush=True)

    def add(self, text: str) -> None:
        print(_without_paths(text), end="\n\n", flush=True)
        self._sections.append(text)
        self._write()

    def step(
        self,
        title: str,
        seconds: float,
        *words: object,
        shown: int = 4,
        python: str = sys.executable,
    ) -> Outcome:
        """Runs Python with `words`. The report gets its last lines, and more if it fails."""
        print(f"{title}...", flush=True)
        outcome = run(python, *words, seconds=min(seconds, self._deadline - time.monotonic()))
        if not outcome.passed:
            self.failed.append(title)
        status = outcome.status
        verdict = {0: "passed", None: "FAILED, out of time"}.get(status, f"FAILED, status {status}")
        lines = outcome.split()[0].strip().splitlines()
        lines = lines[-(shown if outcome.passed else LINES_OF_A_FAILURE) :]
        heading = f"## {title}: {verdict} after {outcome.seconds:.0f} s"
        self.add("\n".join([heading, "", "```", *lines, "```"]) if lines else heading)
        return outcome

    def measured(self, target: Target, figure: float, detail: str = "") -> None:
        is_met = figure <= target.bound if target.is_ceiling else figure >= target.bound
        self._add_row(target, target.form.format(figure), "met" if is_met else "MISSED", detail)

    def not_measured(self, target: Target, reason: str = "a step failed") -> None:
        self._add_row(target, "", "not measured", reason)

    def finish(self) -> None:
        print(*map(_without_paths, self._targets()), sep="\n\n", end="\n\n")
        self.add(f"Failed: {'; '.join(self.failed)}." if self.failed else "Every step passed.")

    def _add_row(self, target: Target, figure: str, verdict: str, detail: str) -> None:
        bound = f"at {'most' if target.is_ceiling else 'least'} {target.form.format(target.bound)}"
        self._rows.append(f"| {target.work} | {bound} | {figure} | {verdict} | {detail} |")
        self._write()

    def _targets(self) -> list[str]:
        header = "| Work | Target | Measured | Verdict | Detail |", "|---|--:|--:|---|---|"
        table = "\n".join([*header, *self._rows])
        return ["## Targets, which are for an H100 with 16 cores", table] if self._rows else []

    def _write(self) -> None:
        text = "\n\n".join([self._heading, *self._targets(), *self._sections])
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(f"{_without_paths(text)}\n", encoding="utf-8")


def _without_paths(text: str) -> str:
    return text.replace(str(ROOT), ".").replace(str(Path.home()), "~")
