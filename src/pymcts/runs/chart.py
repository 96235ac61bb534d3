"""The picture of a run's metrics."""

from collections.abc import Mapping, Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pymcts.runs.metrics import Row
from pymcts.runs.report import opponents

LINE_STYLES = ("-", "--", ":", "-.")


@rc_context({"text.parse_math": False})
def draw(runs: Mapping[str, Sequence[Row]]) -> Figure:
    """Loss, strength and speed against time, with a colour for each run."""
    rivals = opponents([row for rows in runs.values() for row in rows])
    panels = {
        "Policy loss": {"policy_loss": "training", "v_policy_loss": "fresh games"},
        "Value loss": {"value_loss": "training", "v_value_loss": "fresh games"},
        "Score, with 95% interval": {f"{name}_score": f"against {name}" for name in rivals},
        "Self-play, per second": {
            "simulations_per_second": "simulations",
            "evaluations_per_second": "evaluations",
        },
    }
    figure = Figure(figsize=(11, 7), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True)
    for axes, (title, series) in zip(grid.flat, panels.items(), strict=True):
        _panel(axes, title, series, list(runs.values()))
    strength, speed = grid[1]
    strength.set(ylim=(-0.02, 1.02), xlabel="minutes")
    strength.axhline(0.5, color="0.6", linewidth=0.8)
    speed.set(ylim=(0, None), xlim=(0, None), xlabel="minutes")
    speed.yaxis.set_major_formatter("{x:,.0f}")
    swatches = [Line2D([], [], color=f"C{number}", linewidth=4) for number in range(len(runs))]
    figure.legend(swatches, list(runs), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _panel(axes: Axes, title: str, series: dict[str, str], runs: list[Sequence[Row]]) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for index, (name, label) in enumerate(series.items()):
        style = LINE_STYLES[index % len(LINE_STYLES)]
        axes.plot([], [], style, color="0.3", label=label)
        for number, rows in enumerate(runs):
            _curve(axes, rows, name, style, f"C{number}")
    if series:
        axes.legend(frameon=False, fontsize=9)
    else:
        axes.text(0.5, 0.6, "no matches yet", ha="center", color="0.4", transform=axes.transAxes)


def _curve(axes: Axes, rows: Sequence[Row], name: str, style: str, colour: str) -> None:
    rows = [row for row in rows if name in row and "seconds" in row]
    minutes, values = [row["seconds"] / 60 for row in rows], [row[name] for row in rows]
    axes.plot(minutes, values, style, color=colour, marker="." if len(rows) <= 20 else "")
    if name.endswith("_score"):
        low, high = (
            [row.get(name.removesuffix("score") + end, row[name]) for row in rows]
            for end in ("low", "high")
        )
        axes.vlines(minutes, low, high, color=colour, alpha=0.35)
