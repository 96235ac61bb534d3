"""A run's metrics as a line of text, and as a picture. Only the picture loads matplotlib."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pymcts.runs.metrics import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LINE_STYLES = ("-", "--", ":", "-.")


def summary(rows: Sequence[Row]) -> str:
    """One line: the size of a run, its last loss and its last score against each opponent."""
    if not rows:
        return "no iteration has finished"
    last = {name: value for row in rows for name, value in row.items()}
    count = last["iteration"]
    parts = [f"{count:,.0f} iteration{'s' * (count != 1)}"]
    if "games" in last:
        parts.append(f"{last['games']:,.0f} games")
    if "seconds" in last:
        parts.append(f"{last['seconds'] / 60:.1f} minutes")
    parts.append(f"loss {last['loss']:.3f}" if "loss" in last else "no training step yet")
    for name in _opponents(rows):
        played = next(row["iteration"] for row in reversed(rows) if f"{name}_score" in row)
        when = "" if played == count else f" at iteration {played:,.0f}"
        parts.append(f"{last[f'{name}_score']:.0%} against {name}{when}")
    return ", ".join(parts)


def draw(runs: Mapping[str, Sequence[Row]]) -> "Figure":
    """Loss, strength and speed against time, with a colour for each run."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    rivals = _opponents([row for rows in runs.values() for row in rows])
    panels = {
        "Policy loss": {"policy_loss": "training", "v_policy_loss": "fresh games"},
        "Value loss": {"value_loss": "training", "v_value_loss": "fresh games"},
        "Score, with 95% interval": {f"{name}_score": f"against {name}" for name in rivals},
        "Self-play, per second": {
            "simulations_per_second": "simulations",
            "evaluations_per_second": "evaluations",
        },
    }
    with rc_context({"text.parse_math": False}):  # A dollar sign in a name is only text.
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


def _panel(axes: "Axes", title: str, series: dict[str, str], runs: list[Sequence[Row]]) -> None:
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


def _curve(axes: "Axes", rows: Sequence[Row], name: str, style: str, colour: str) -> None:
    rows = [row for row in rows if name in row and "seconds" in row]
    minutes, values = [row["seconds"] / 60 for row in rows], [row[name] for row in rows]
    axes.plot(minutes, values, style, color=colour, marker="." if len(rows) <= 20 else "")
    if name.endswith("_score"):
        low, high = (
            [row.get(name.removesuffix("score") + end, row[name]) for row in rows]
            for end in ("low", "high")
        )
        axes.vlines(minutes, low, high, color=colour, alpha=0.35)


def _opponents(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row if name.endswith("_score"))
    return [name.removesuffix("_score") for name in names]
