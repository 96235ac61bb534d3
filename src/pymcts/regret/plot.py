"""A picture of a log: a panel for each player's average strategy, and one for exploitability."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymcts.regret.game import Game
from pymcts.regret.log import Entry
from pymcts.regret.seat import Floats
from pymcts.regret.sequence_form import SequenceForm

_POINTS = 200
_LINES = 8


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def draw(game: Game, names: Sequence[str], logged: Sequence[Entry]) -> Figure:
    picked = np.unique(np.geomspace(1, len(logged), _POINTS).round().astype(int)) - 1
    entries = [logged[index] for index in picked]
    steps = [entry.iteration + 1 for entry in entries]
    count = game.num_players + 1
    columns = min(count, 4)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(4.2 * columns, 4.2 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]

    for player, seat in enumerate(game._forms):
        averages = np.array([entry.averages[player] for entry in entries])
        _draw_strategy(panels[player], seat, steps, averages)
        panels[player].set_title(f"Average strategy of {names[player]}")

    curve = [game._solution(entry.averages).exploitability for entry in entries]
    panels[-1].plot(steps, curve, color="black")
    panels[-1].set(title="Exploitability", yscale="log" if min(curve) > 1e-14 else "linear")
    for panel in panels:
        panel.set(xscale="log", xlabel="iteration")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.25)
    return figure


def _draw_strategy(panel: Axes, seat: SequenceForm, steps: list[int], averages: Floats) -> None:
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
