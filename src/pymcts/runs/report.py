"""A run's metrics as a line of text, and as a picture. Only the picture loads matplotlib."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pymcts.runs.metrics import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Rating(NamedTuple):
    label: str
    form: str
    series: dict[str, str]


RATINGS = {
    "elo": Rating("Elo", "+z.0f", {"elo": "over its own snapshots"}),
    "mean_return": Rating(
        "mean return", "z.4g", {"mean_return": "best play", "first_seat_return": "self-play"}
    ),
}
LINE_STYLES = ("-", "--", ":", "-.")
_SCORES = "Score, with 95% interval"
_SPEED = "Self-play, per second"


def summary(rows: Sequence[Row]) -> str:
    """One line: a run's size, its last loss and scores, its rating, and whether that rose."""
    if not rows:
        return "no iteration has finished"
    last = _latest(rows)
    count = last["iteration"]
    parts = [f"{count:,.0f} iteration{'s' * (count != 1)}"]
    if "games" in last:
        parts.append(f"{last['games']:,.0f} games")
    if "seconds" in last:
        parts.append(f"{last['seconds'] / 60:.1f} minutes")
    parts.append(f"loss {last['loss']:.3f}" if "loss" in last else "no training step yet")
    for name in opponents(rows):
        played = next(row["iteration"] for row in reversed(rows) if f"{name}_score" in row)
        when = "" if played == count else f" at iteration {played:,.0f}"
        parts.append(f"{last[f'{name}_score']:.0%} against {name}{when}")
    return ", ".join(parts) + _last_rating(rows)


def why_not_learned(rows: Sequence[Row]) -> str | None:
    """The end of a sentence about a run that has not learned. None if it has, or was not rated."""
    last = _latest(rows)
    if "loss" not in last:
        return "never took a training step; give it more time, or a lower data.warm_up"
    start = last.get("start_return", -math.inf)
    if last.get("elo_low", math.inf) <= 0 or last.get("mean_return_low", math.inf) <= start:
        return (
            "has not learned: it was rated no better than the net that it started with. Give it "
            "more time, or see docs/not-learning.md"
        )
    return None


def rating_text(row: Row) -> str | None:
    """The rating in this row, if it has one, with its interval."""
    name = next((name for name in RATINGS if name in row), None)
    return name and f"{RATINGS[name].label} {_with_interval(row, name, RATINGS[name].form)}"


def _last_rating(rows: Sequence[Row]) -> str:
    row = next((row for row in reversed(rows) if RATINGS.keys() & row.keys()), None)
    if row is None:
        return ""
    when = "" if row is rows[-1] else f" at iteration {row['iteration']:,.0f}"
    text = f"; {rating_text(row)}{when}"
    if not {"gain", "gain_low", "gain_high", "gain_since"} <= row.keys():
        return text
    gain = _with_interval(row, "gain", "+z.0f" if "elo" in row else "+z.3g")
    return f"{text}, {_trend(row)}: {gain} since iteration {row['gain_since']:,.0f}"


def _trend(row: Row) -> str:
    if row["gain_high"] < 0:
        return "falling"
    if row["gain_low"] <= 0:
        return "no clear rise"
    # A gain over the whole run says nothing of its end.
    return "still rising" if row["gain_since"] else "risen"


def _with_interval(row: Row, name: str, form: str) -> str:
    low, high = (row.get(f"{name}_{end}", row[name]) for end in ("low", "high"))
    return f"{row[name]:{form}} ({low:{form}} to {high:{form}})"


def draw(runs: Mapping[str, Sequence[Row]]) -> "Figure":
    """Loss, strength and speed against time, with a colour for each run."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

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
        axes.text(0.5, 0.6, "not rated yet", ha="center", color="0.4", transform=axes.transAxes)


def _curve(axes: "Axes", rows: Sequence[Row], name: str, style: str, colour: str) -> None:
    origin = _elo_origin(rows) if name == "elo" else []
    rows = origin + [row for row in rows if name in row and "seconds" in row]
    minutes, values = [row["seconds"] / 60 for row in rows], [row[name] for row in rows]
    axes.plot(minutes, values, style, color=colour, marker="." if len(rows) <= 20 else "")
    if _is_score(name) or name in RATINGS:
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


def opponents(rows: Sequence[Row]) -> list[str]:
    """Those with a score. `loss_score` is a term of a user's loss."""
    return [name.removesuffix("_score") for name in _latest(rows) if _is_score(name)]


def _latest(rows: Sequence[Row]) -> Row:
    """The last figure under each name."""
    latest: Row = {}
    for row in rows:
        latest |= row
    return latest


def _is_score(name: str) -> bool:
    return name.endswith("_score") and not name.startswith("loss_")
