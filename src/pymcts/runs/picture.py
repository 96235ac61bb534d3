"""The metrics of runs as a picture."""

from collections.abc import Mapping, Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pymcts.runs.metrics import Row
from pymcts.runs.report import RATINGS, is_score, opponents

LINE_STYLES = ("-", "--", ":", "-.")
_SCORES = "Score, with 95% interval"
_SPEED = "Self-play, per second"


def draw(runs: Mapping[str, Sequence[Row]]) -> Figure:
    """Loss, strength and speed against time, with a colour for each run."""
    panels = _panels([row for rows in runs.values() for row in rows])
    height = -(-len(panels) // 2)
    with rc_context({"text.parse_math": False}):  # A dollar sign in a name is only text.
        figure = Figure(figsize=(11, 3.5 * height), layout="constrained")
        grid = figure.subplots(height, 2, sharex=True)
        named = dict(zip(panels, grid.flat, strict=False))
        for title, axes in named.items():
            _panel(axes, title, panels[title], list(runs.values()))
        grid[-1, -1].set_visible(len(panels) % 2 == 0)
        for axes in list(named.values())[-2:]:
            axes.set_xlabel("minutes")
            axes.tick_params(labelbottom=True)
        if _SCORES in named:
            named[_SCORES].set(ylim=(-0.02, 1.02))
            named[_SCORES].axhline(0.5, color="0.6", linewidth=0.8)
        named[_SPEED].set(ylim=(0, None), xlim=(0, None))
        named[_SPEED].yaxis.set_major_formatter("{x:,.0f}")
        swatches = [Line2D([], [], color=f"C{number}", linewidth=4) for number in range(len(runs))]
        figure.legend(swatches, list(runs), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _panels(rows: Sequence[Row]) -> dict[str, dict[str, str]]:
    """The title of each, and the label of each metric in it."""
    names = dict.fromkeys(name for row in rows for name in row)
    strength = {
        f"{rating.label.capitalize()}, with 95% interval": rating.series
        for name, rating in RATINGS.items()
        if name in names
    }
    if (rivals := opponents(rows)) or not strength:
        strength[_SCORES] = {f"{name}_score": f"against {name}" for name in rivals}
    own = [name for name in names if name.startswith("loss_")]
    return {
        "Policy loss": {"policy_loss": "training", "v_policy_loss": "fresh games"},
        "Value loss": {"value_loss": "training", "v_value_loss": "fresh games"},
        **strength,
        _SPEED: {"simulations_per_second": "simulations", "evaluations_per_second": "evaluations"},
        **{f"Loss term: {name.removeprefix('loss_')}": {name: "training"} for name in own},
    }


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
        axes.text(0.5, 0.6, "not rated yet", ha="center", color="0.4", transform=axes.transAxes)


def _curve(axes: Axes, rows: Sequence[Row], name: str, style: str, colour: str) -> None:
    origin = _elo_origin(rows) if name == "elo" else []
    rows = origin + [row for row in rows if name in row and "seconds" in row]
    minutes, values = [row["seconds"] / 60 for row in rows], [row[name] for row in rows]
    axes.plot(minutes, values, style, color=colour, marker="." if len(rows) <= 20 else "")
    if is_score(name) or name in RATINGS:
        stem = name.removesuffix("_score")
        low, high = (
            [row.get(f"{stem}_{end}", row[name]) for row in rows] for end in ("low", "high")
        )
        axes.vlines(minutes, low, high, color=colour, alpha=0.35)


def _elo_origin(rows: Sequence[Row]) -> list[Row]:
    """The point of Elo 0: the net that the first rating was compared with."""
    since = next((row.get("gain_since") for row in rows if "elo" in row), None)
    seconds = {row["iteration"]: row.get("seconds") for row in rows} | {0: 0.0}
    start = None if since is None else seconds.get(since)
    return [] if start is None else [{"seconds": start, "elo": 0}]
