"""A run's metrics as a line of text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pymcts.runs.metrics import Row


class Rating(NamedTuple):
    label: str
    number_format: str
    series: dict[str, str]
    """The label of each metric in its panel of the picture."""


RATINGS = {
    "elo": Rating("Elo", "+z.0f", {"elo": "over its own snapshots"}),
    "mean_return": Rating(
        "mean return", "z.4g", {"mean_return": "best play", "first_seat_return": "self-play"}
    ),
}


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
            "has not learned enough to show: its rating is not clearly above that of the net that "
            "it started with. Give it more time, or see docs/not-learning.md"
        )
    return None


def rating_text(row: Row) -> str | None:
    """The rating in this row, if it has one, with its interval."""
    name = next((name for name in RATINGS if name in row), None)
    return (
        name and f"{RATINGS[name].label} {_with_interval(row, name, RATINGS[name].number_format)}"
    )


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


def opponents(rows: Sequence[Row]) -> list[str]:
    """The names of those that the run has a score against."""
    return [name.removesuffix("_score") for name in _latest(rows) if is_score(name)]


def _latest(rows: Sequence[Row]) -> Row:
    """The last figure under each name."""
    latest: Row = {}
    for row in rows:
        latest |= row
    return latest


def is_score(name: str) -> bool:
    """`loss_score` would be a term of a user's loss."""
    return name.endswith("_score") and not name.startswith("loss_")
