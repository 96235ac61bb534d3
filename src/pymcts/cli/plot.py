"""The picture of an analysis: the best moves on the board, and beside it as bars."""

import textwrap
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pymcts._support.files import save_figure
from pymcts.cli.best_moves import Analysis, Candidate
from pymcts.cli.board import action_cells, needs_letter, seat_text, shade
from pymcts.games import GridSpec
from pymcts.games.answers import read_cells
from pymcts.games.game import hides_information, stated_grid
from pymcts.games.grid import EMPTY, UNUSED

_STONES = {"dark": "#222222", "light": "white"}
_WOOD = "#e6c78a"
_BLUE = "#1f5fa8"
_BOARD_POINTS = 330  # About how wide the board comes out, in typographic points.


@rc_context({"text.parse_math": False})
def plot_analysis(analysis: Analysis, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.axis("off")
    line = analysis.line
    if not hides_information(line.game) and (grid := stated_grid(line.game)):
        _BoardDrawing(left, grid).draw(analysis)
    else:
        position = seat_text(line, line.mover or 0).plain
        left.text(0.5, 0.5, position, family="monospace", ha="center", va="center", ma="left")
    _draw_bars(right, analysis.candidates)
    figure.suptitle(f"{title}\n{analysis.assessment}")
    figure.supxlabel(textwrap.fill(analysis.main_line_text, 110), fontsize="medium")
    save_figure(figure, path)


class _BoardDrawing:
    """Cells are one unit apart, and y grows downwards."""

    def __init__(self, axes: Axes, grid: GridSpec) -> None:
        self._axes, self._grid = axes, grid
        self._shift = 0.5 if grid.hexagonal else 0  # of each row against the one above
        width = grid.columns + self._shift * (grid.rows - 1)
        self._font = min(14, 0.33 * _BOARD_POINTS / (max(width, grid.rows) + 2))
        axes.set(xlim=(-1.6, width - 0.4), ylim=(grid.rows - 0.4, -1.6), aspect="equal")

    def draw(self, analysis: Analysis) -> None:
        grid, line = self._grid, analysis.line
        for column, name in enumerate(grid.column_names):
            self._write((column, -1), name, "dimgray")
        for row, name in enumerate(grid.row_names):
            self._write((self._shift * row - 1, row), name, "dimgray")
        for cell, letter in enumerate(read_cells(line.game.grid_cells(line.state), grid)):
            if letter != UNUSED:
                self._draw_cell(cell, letter)
        self._draw_moves(analysis)

    def _draw_cell(self, cell: int, letter: str) -> None:
        self._disc(cell, _WOOD, radius=0.5, edge="none")
        if colour := shade(self._grid, letter):
            self._disc(cell, _STONES[colour])
        if letter != EMPTY and needs_letter(self._grid, letter):
            self._write(self._at(cell), letter, "white" if colour == "dark" else "black")

    def _draw_moves(self, analysis: Analysis) -> None:
        """A cell that several moves reach shows the policy of the best."""
        marked = set()
        for move in analysis.candidates:
            source, cell = action_cells(analysis.line, move.action)
            if cell is None:
                continue
            if source is not None:
                gaps = {"shrinkA": self._font, "shrinkB": self._font * 1.4}
                arrow = {"arrowstyle": "-|>", "color": _BLUE, "linewidth": 1 + 3 * move.policy}
                self._axes.annotate("", self._at(cell), self._at(source), arrowprops=arrow | gaps)
            if cell not in marked:
                marked.add(cell)
                self._disc(cell, _colour(move), edge=_BLUE)
                self._write(self._at(cell), f"{move.policy:.0%}", "black")

    def _at(self, cell: int) -> tuple[float, float]:
        row, column = divmod(cell, self._grid.columns)
        return column + self._shift * row, row

    def _disc(self, cell: int, colour: object, radius: float = 0.43, edge: str = "k") -> None:
        self._axes.add_patch(Circle(self._at(cell), radius, facecolor=colour, edgecolor=edge))

    def _write(self, place: tuple[float, float], text: str, colour: str) -> None:
        self._axes.text(*place, text, color=colour, size=self._font, ha="center", va="center")


def _draw_bars(axes: Axes, moves: list[Candidate]) -> None:
    shares, colours = [move.policy for move in moves], list(map(_colour, moves))
    bars = axes.barh(range(len(moves)), shares, 0.6, color=colours, edgecolor=_BLUE)
    notes = [
        "not tried" if move.value is None else f"{move.visits:,} visits\nvalue {move.value:+z.2f}"
        for move in moves
    ]
    axes.bar_label(bars, notes, padding=4, fontsize="small")
    axes.set_yticks(range(len(moves)), [move.name for move in moves])
    axes.set(xlim=(0, 1.35 * max(shares)), ylim=(max(len(moves), 5) - 0.5, -0.5), xlabel="policy")
    axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(1, axes.get_xlim()[1])])
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.spines[["top", "right"]].set_visible(False)


def _colour(move: Candidate) -> tuple[float, float, float, float]:
    return colormaps["Blues"](0.2 + 0.4 * move.policy)
