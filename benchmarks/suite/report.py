"""The tables and the ratios, as Markdown."""

import platform
import re
import statistics
from collections.abc import Iterable, Iterator
from importlib import metadata
from operator import attrgetter
from pathlib import Path

from benchmarks.suite.chart import draw, draw_summary
from benchmarks.suite.games import BOARDS, NET_WORK
from benchmarks.suite.race import CORES, Done, Row

PACKAGES = {"pymcts", "torch", "onnxruntime", "open-spiel", "mctx", "pgx", "jax", "gumbel-mcts"}
PEER = "(OpenSpiel|mctx|gumbel-mcts)(, onnx)?(, a process a core)?"


def write_report(rows: list[Row], folder: Path) -> str:
    works = {row.work: [each for each in rows if each.work == row.work] for row in rows}
    headers = "Work", "Comparison", "Cores", "Ratio (range of rounds)", "Target"
    sections = [machine(), table(headers, ratios(works))]
    for work, group in works.items():
        grows = any(row.x for row in group)
        headers = (work, "Evaluator") if grows else ("Engine",)
        cells = (
            (
                *([row.x] if grows else []),
                row.engine,
                row.settings,
                row.cores,
                f"{row.simulations:,.0f}" if row.simulations else "",
                f"{row.evaluations:,.0f}",
            )
            for row in sorted(group, key=lambda row: (row.engine, row.x) if grows else 0)
        )
        sections += [
            f"## Growth with {work}" if grows else f"## {work}",
            table((*headers, "Settings", "Cores", "Simulations/s", "Evaluations/s"), cells),
        ]
    text = "\n\n".join(sections)
    (folder / "results.md").write_text(text + "\n")
    draw(works, folder / "results.png")
    draw_summary(works, folder / "summary.png")
    return text


def ratios(works: dict[str, list[Row]]) -> Iterator[tuple[str, ...]]:
    """Against the fastest that matches on as many cores: the median round, and the extreme ones."""

    def compare(work, theirs, target="", ours="pymcts", unit="simulations"):
        rows, column = works.get(work, []), Done._fields.index(unit)
        for a in (row for row in rows if row.engine == ours):
            others = (row for row in rows if re.fullmatch(theirs, row.engine))
            b = max((row for row in others if row.cores == a.cores), key=attrgetter(unit))
            each = [x[column] / y[column] for x, y in zip(a.rounds, b.rounds, strict=True)]
            spread = f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"
            yield work, f"{a.engine} to {b.engine}, in {unit}", a.cores, spread, target

    for board in BOARDS:
        yield from compare(board.title, PEER, "3 on one core, 2.5 on more")
        yield from compare(board.title, PEER, ours="pymcts, a process a core")
    yield from compare(NET_WORK, PEER, "4")
    yield from compare(NET_WORK, "gumbel-mcts, lent.*")
    yield from compare(NET_WORK, "AlphaZero_Gomoku.*", "20")
    yield from compare(NET_WORK, "pymcts", "0.4", ours="pymcts, beside a busy process")
    yield from compare(NET_WORK, "bare net.*", unit="evaluations")


def machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in sorted(PACKAGES & set(installed)))
    return f"{CORES} cores of {found[1] if found else platform.machine()}; {versions}."


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    headers = list(headers)
    lines = (headers, ["---"] * len(headers), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
