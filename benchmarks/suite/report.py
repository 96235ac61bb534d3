"""The tables and the ratios, as Markdown."""

import platform
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from benchmarks.suite.chart import draw, draw_summary
from benchmarks.suite.games import BOARDS, NET_WORK
from benchmarks.suite.measure import CORES, Row

PACKAGES = {"pymcts", "torch", "onnxruntime", "open-spiel", "mctx", "pgx", "jax", "gumbel-mcts"}
PEER = "OpenSpiel|mctx|gumbel-mcts(, torch|, onnx)?"
COPIES = "(OpenSpiel|gumbel-mcts).*, a process a core"


def write_report(rows: list[Row], folder: Path) -> str:
    works = {row.work: [each for each in rows if each.work == row.work] for row in rows}
    sections = [machine(), table(("Work", "Comparison", "Ratio", "Target"), ratios(works))]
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
    """Those for which both sides have been measured. Each side is the fastest that matches."""

    def compare(work, ours, theirs, target="", cores=CORES, unit="simulations"):
        rows = works.get(work, [])
        mine = [row for row in rows if re.fullmatch(ours, row.engine) and row.cores == cores]
        others = [row for row in rows if re.fullmatch(theirs, row.engine)]
        if mine and others:
            a, b = (max(side, key=lambda row: getattr(row, unit)) for side in (mine, others))
            words = f"{a.engine} (x{a.cores}) to {b.engine} (x{b.cores}), in {unit}"
            yield work, words, f"{getattr(a, unit) / getattr(b, unit):.2f}", target

    for board in BOARDS:
        yield from compare(board.title, "pymcts", PEER, "3")
        yield from compare(board.title, "pymcts", PEER, cores=1)
        yield from compare(board.title, "pymcts", COPIES)
    exact = "pymcts, (torch|onnx)"  # int8 runs a slightly different net, so it meets no target
    yield from compare(NET_WORK, exact, "AlphaZero_Gomoku", "20")
    yield from compare(NET_WORK, exact, PEER, "2")
    yield from compare(NET_WORK, exact, COPIES)
    yield from compare(NET_WORK, "pymcts, torch", "gumbel-mcts, torch")
    yield from compare(NET_WORK, ".*busy process", "pymcts, onnx", "0.4")
    for name in ("torch", "onnx", "int8"):
        yield from compare(NET_WORK, f"pymcts, {name}", f"bare net, {name}", unit="evaluations")


def machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in sorted(PACKAGES & set(installed)))
    return f"{CORES} cores of {found[1] if found else platform.machine()}; {versions}."


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    headers = list(headers)
    lines = (headers, ["---"] * len(headers), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
