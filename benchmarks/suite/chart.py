"""The pictures: a panel of bars for each work, and a panel of lines for each kind of growth."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from benchmarks.suite.games import NET_WORK
from benchmarks.suite.race import Row

OURS, PEERS, LIMIT = "#1f6fb2", "#9aa0a6", "#e0a030"
SHORT = EngFormatter(sep="")


def draw(works: dict[str, list[Row]], path: Path) -> None:
    growing = [work for work, rows in works.items() if rows[0].x]
    trivial = [work for work in works if work not in (*growing, NET_WORK)]
    bands = [(trivial, 2.7), ([NET_WORK] if NET_WORK in works else [], 4.6), (growing, 2.8)]
    bands = [band for band in bands if band[0]]
    heights = [height for _, height in bands]
    figure = Figure(figsize=(14, sum(heights)), layout="constrained")
    strips = figure.subfigures(len(bands), height_ratios=heights, squeeze=False)[:, 0]
    for strip, (names, _) in zip(strips, bands, strict=True):
        for axes, work in zip(strip.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            (lines if work in growing else bars)(axes, work, works[work])
            axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def draw_summary(works: dict[str, list[Row]], path: Path) -> None:
    """Only each engine's fastest way of using the machine."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    searched = [work for work, rows in works.items() if not rows[0].x]
    for index, work in enumerate(searched):
        slowest_first = sorted(works[work], key=lambda row: row.simulations)
        best = {row.engine.split(",")[0]: row for row in slowest_first if is_own(row)}
        axes = figure.add_subplot(2, 2, 1 + index)
        bars(axes, work, list(best.values()))
        axes.set(xlabel="", xticks=[])
        axes.margins(x=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Simulations a second, each engine at its fastest", weight="bold")
    figure.savefig(path, dpi=100)


def is_own(row: Row) -> bool:
    """Whether it is a search, with no help from pymcts unless it is pymcts."""
    return bool(row.simulations) and "lent" not in row.engine


def bars(axes: Axes, work: str, rows: list[Row]) -> None:
    rows = sorted(rows, key=lambda row: row.simulations or row.evaluations)
    rates = [row.simulations or row.evaluations for row in rows]
    colours = [
        OURS if row.engine.startswith("pymcts") else PEERS if row.simulations else LIMIT
        for row in rows
    ]
    drawn = axes.barh(list(map(label_of, rows)), rates, color=colours)
    axes.bar_label(drawn, [SHORT(float(f"{rate:.3g}")) for rate in rates], padding=3)
    axes.xaxis.set_major_formatter(SHORT)
    axes.margins(x=0.2 if work != NET_WORK else 0.06, y=0.02)
    with_net = work == NET_WORK
    axes.set_title(work if with_net else f"{work}, trivial evaluator", loc="right")
    axes.set_xlabel("simulations a second" + "; for a bare net, evaluations" * with_net)


def label_of(row: Row) -> str:
    engine = row.engine.removesuffix(", a process a core")
    if engine != row.engine:
        return f"{engine}, {row.cores} processes"
    return f"{engine}, {row.cores} thread{'s' * (row.cores > 1)}"


def lines(axes: Axes, work: str, rows: list[Row]) -> None:
    for engine, colour in zip(dict.fromkeys(r.engine for r in rows), (OURS, LIMIT), strict=False):
        series = [(row.x, row.simulations) for row in rows if row.engine == engine]
        axes.loglog(*zip(*series, strict=True), "o-", color=colour, label=engine)
        for x, rate in series:
            label = SHORT(float(f"{rate:.2g}"))
            axes.annotate(label, (x, rate), (0, 6), textcoords="offset points", ha="center")
    ticks = sorted({row.x for row in rows})
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(SHORT)
    axes.set(xlabel=work, ylabel="simulations a second", ylim=(300, 1e8))
    axes.margins(x=0.12)
    axes.legend(frameon=False, fontsize="small")
