"""The picture of a log."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymcts.regret.game import Game
from pymcts.regret.sequence_form import Floats, Seat

_POINTS = 200  # on a curve
_LINES = 8  # in a panel


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def draw(game: Game, names: Sequence[str], averages: Mapping[int, list[Floats]]) -> Figure:
    """A panel for each player's average strategy, and one for exploitability.

    `averages` holds the players' average strategies by iteration.
    """
    logged = list(averages)
    picked = np.unique(np.geomspace(1, len(logged), _POINTS).round().astype(int)) - 1
    shown = [averages[logged[index]] for index in picked]
    steps = [logged[index] + 1 for index in picked]
    count = game.num_players + 1
    columns = min(count, 4)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(4.2 * columns, 4.2 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]

    for player, seat in enumerate(game.seats):
        _draw_strategy(panels[player], seat, steps, np.array([each[player] for each in shown]))
        panels[player].set_title(f"Average strategy of {names[player]}")

    curve = [game._solution(each).exploitability for each in shown]
    panels[-1].plot(steps, curve, color="black")
    panels[-1].set(title="Exploitability", yscale="log" if min(curve) > 1e-14 else "linear")
    for panel in panels:
        panel.set(xscale="log", xlabel="iteration")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.25)
    return figure


def _draw_strategy(panel: Axes, seat: Seat, steps: list[int], averages: Floats) -> None:
    """`averages` is [steps, sequences]. Of many sequences, those played most are shown."""
    labels = [
        action if len(seat.infostates) == 1 else f"{action} at {infostate.name}"
        for infostate in seat.infostates
        for action in infostate.actions
    ]
    shown = np.sort(np.argsort(-seat.plan(averages[-1])[:-1], kind="stable")[:_LINES])
    lines = [panel.plot(steps, averages[:, sequence])[0] for sequence in shown]
    panel.set(ylim=(-0.02, 1.02), ylabel="probability")
    if lines:
        names = [labels[sequence] for sequence in shown]
        panel.legend(
            lines,
            [name if len(name) <= 48 else name[:47] + "…" for name in names],
            title=f"the {_LINES} most played of {seat.size:,}" if seat.size > _LINES else None,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.18),
            ncols=1 if max(map(len, names)) > 22 else 2,
            fontsize="small",
            frameon=False,
        )
