"""The picture of an analysis: the best moves on the board, and beside it as bars."""

import textwrap
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pymcts._support.files import save_figure
from pymcts.cli.analyse import Analysis, Candidate
from pymcts.cli.board import Board
from pymcts.games.grid import EMPTY, TextPosition

_STONES = {"dark": "#222222", "light": "white"}
_WOOD = "#e6c78a"
_BOARD_POINTS = 330  # About how wide the board comes out, in typographic points.


@rc_context({"text.parse_math": False})
def plot_analysis(analysis: Analysis, board: Board, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.axis("off")
    if board.cells:
        _BoardDrawing(left, board).draw(analysis)
    else:
        position = board.text(analysis.line).plain
        left.text(0.5, 0.5, position, family="monospace", ha="center", va="center", ma="left")
    _draw_bars(right, analysis.candidates)
    figure.suptitle(f"{title}\n{analysis.assessment}")
    figure.supxlabel(textwrap.fill(analysis.main_line_text, 110), fontsize="medium")
    save_figure(figure, path)


class _BoardDrawing:
    def __init__(self, axes: Axes, board: Board) -> None:
        self._axes, self._board = axes, board
        spaced = not any((row, column + 1) in board.cells for row, column in board.cells)
        self._stride = 2 if spaced else 1  # Characters from one cell to the next.
        extent = max(max(self._at(cell)) for cell in board.cells) + 2
        self._font = min(14, 0.33 * _BOARD_POINTS / extent)

    def draw(self, analysis: Analysis) -> None:
        shown = self._board.characters(analysis.line)
        for place, char in shown.items():
            if place not in self._board.cells:
                self._write(place, char, "dimgray")
                continue
            self._disc(place, _WOOD, radius=0.5, edge="none")
            if shade := self._board.shade(char):
                self._disc(place, _STONES[shade])
            if char != EMPTY and not self._board.is_plain(char):
                self._write(place, char, "white" if shade == "dark" else "black")
        self._mark(analysis)
        xs, ys = zip(*map(self._at, shown), strict=True)
        self._axes.set(xlim=(min(xs) - 0.6, max(xs) + 0.6), ylim=(max(ys) + 0.6, min(ys) - 0.6))
        self._axes.set_aspect("equal")

    def _mark(self, analysis: Analysis) -> None:
        marked = set()
        for move in analysis.candidates:
            origin, cell = self._board.trace(analysis.line, move.action)
            if cell is None:
                continue
            if origin:
                reach = {"shrinkA": self._font, "shrinkB": self._font * 1.4}
                arrow = {"arrowstyle": "-|>", "color": "#1f5fa8", "linewidth": 1 + 3 * move.policy}
                self._axes.annotate("", self._at(cell), self._at(origin), arrowprops=arrow | reach)
            if cell not in marked:
                marked.add(cell)
                self._disc(cell, _shade(move), edge="#1f5fa8")
                self._write(cell, f"{move.policy:.0%}", "black")

    def _at(self, place: TextPosition) -> tuple[float, float]:
        return place[1] / self._stride, place[0]

    def _disc(
        self, place: TextPosition, colour: object, radius: float = 0.43, edge: str = "k"
    ) -> None:
        self._axes.add_patch(Circle(self._at(place), radius, facecolor=colour, edgecolor=edge))

    def _write(self, place: TextPosition, text: str, colour: str) -> None:
        x, y = self._at(place)
        self._axes.text(x, y, text, color=colour, size=self._font, ha="center", va="center")


def _draw_bars(axes: Axes, moves: list[Candidate]) -> None:
    shares, colours = [move.policy for move in moves], list(map(_shade, moves))
    bars = axes.barh(range(len(moves)), shares, 0.6, color=colours, edgecolor="#1f5fa8")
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


def _shade(move: Candidate) -> tuple[float, float, float, float]:
    return colormaps["Blues"](0.2 + 0.4 * move.policy)
