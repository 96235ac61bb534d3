"""A run's metrics in words."""

from collections.abc import Sequence

from pymcts.runs.metrics import Row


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
    for name in opponents(rows):
        played = next(row["iteration"] for row in reversed(rows) if f"{name}_score" in row)
        when = "" if played == count else f" at iteration {played:,.0f}"
        parts.append(f"{last[f'{name}_score']:.0%} against {name}{when}")
    return ", ".join(parts)


def opponents(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row if name.endswith("_score"))
    return [name.removesuffix("_score") for name in names]
