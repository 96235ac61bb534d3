// The board, and a button for each move that cannot be made on it.

import { count, element, percent, refill, shape } from "./dom.js";

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const MOST_HINTS = 10;
const MOST_ARROWS = 5;
// Each has the solid figure, which takes its side's colour. U+FE0E keeps the pawn from being an emoji.
const CHESS_PIECES = {
  p: ["♟\ufe0e", "pawn"],
  n: ["♞", "knight"],
  b: ["♝", "bishop"],
  r: ["♜", "rook"],
  q: ["♛", "queen"],
  k: ["♚", "king"],
};

export class Board {
  #game;
  #onPlay;
  #buttons; // the element that holds the buttons for moves
  #cells = [];
  #grid = null;
  #arrows = shape("svg", { class: "arrows", "aria-hidden": true });
  #text = element("pre");
  #position = null;
  #options = []; // the moves that the person may make now
  #selected = null; // a cell whose piece is about to move, or that several moves would fill

  constructor(game, parent, buttons, onPlay) {
    [this.#game, this.#buttons, this.#onPlay] = [game, buttons, onPlay];
    if (game.grid) parent.append((this.#grid = this.#buildGrid()));
    parent.append(this.#text);
  }

  // In a game that is played from two ends, the second seat sees the board from its own.
  turn(isTurned) {
    this.#grid?.classList.toggle("turned", isTurned && ["chess", "checkers"].includes(this.#game.style));
  }

  show(position, isOpen) {
    [this.#position, this.#options, this.#selected] = [position, isOpen ? position.options : [], null];
    this.#text.textContent = position.text;
    this.#text.hidden = position.text === null;
    this.#draw();
    this.showHints([]);
  }

  // Until the next position is shown.
  close() {
    this.#options = [];
  }

  // Each line is from a search of the position, with its value as `label`.
  showHints(lines) {
    for (const cell of this.#cells) cell.querySelector(".hint")?.remove();
    this.#arrows.replaceChildren();
    for (const [rank, line] of lines.slice(0, MOST_HINTS).entries()) {
      const move = this.#position.options.find((option) => option.action === line.action);
      const [origin, cell] = [this.#cells[move?.from], this.#cells[move?.to]];
      const share = Math.min(line.visits / (lines[0].visits || 1), 1) ** 0.3;
      if (!cell || (origin && rank >= MOST_ARROWS)) continue;
      if (origin) this.#arrows.prepend(this.#arrow(origin, cell, rank, share));
      if (cell.querySelector(".hint")) continue;
      const figures = [element("b", {}, line.label), element("small", {}, count(line.visits))];
      const hint = element("span", { className: rank ? "hint" : "hint best" }, ...figures);
      hint.classList.toggle("small", Boolean(origin));
      hint.style.setProperty("--share", share);
      cell.append(hint);
    }
  }

  // It is drawn in the board's present pixels, and the view box scales it with the board.
  #arrow(origin, target, rank, share) {
    const { offsetWidth, offsetHeight } = this.#grid;
    this.#arrows.setAttribute("viewBox", `0 0 ${offsetWidth} ${offsetHeight}`);
    const cell = origin.offsetWidth;
    const [right, down] = [target.offsetLeft - origin.offsetLeft, target.offsetTop - origin.offsetTop];
    const [tip, half] = [Math.hypot(right, down) / cell - 0.1, 0.04 + 0.06 * share];
    const side = [[0.25, half], [tip - 0.35, half], [tip - 0.35, 2.4 * half]];
    const points = [...side, [tip, 0], ...side.map(([x, y]) => [x, -y]).reverse()].join(" ");
    const centre = [origin.offsetLeft + cell / 2, origin.offsetTop + origin.offsetHeight / 2];
    const transform = `translate(${centre}) rotate(${(Math.atan2(down, right) * 180) / Math.PI}) scale(${cell})`;
    return shape("polygon", { points, transform, class: rank ? "" : "best", opacity: 0.35 + 0.5 * share });
  }

  #buildGrid() {
    const { rows, columns, hexagonal, row_names, column_names } = this.#game.grid;
    const className = `grid ${this.#game.style}${hexagonal ? " hexagonal" : ""}`;
    const grid = element("div", { className, role: "group", ariaLabel: "Board" });
    grid.style.setProperty("--across", columns + (hexagonal ? (rows - 1) / 2 : 0));
    grid.style.setProperty("--down", hexagonal ? 0.866 * rows + 0.3 : rows);
    const label = (text) => element("span", { className: "label", ariaHidden: true }, text);
    grid.append(element("div", { className: "names" }, label(""), ...[...column_names].map(label)));
    for (let row = 0; row < rows; row++) {
      const line = element("div", { className: "rank" }, label(row_names[row]));
      line.style.setProperty("--row", row);
      for (let column = 0; column < columns; column++) {
        const number = row * columns + column;
        const piece = element("span", { className: "piece" });
        const cell = element("button", { className: "cell", tabIndex: -1 }, piece);
        cell.dataset.cell = number;
        cell.dataset.name = [...column_names][column] + row_names[row];
        cell.onclick = () => this.#click(number);
        cell.onkeydown = (event) => this.#step(event, row, column);
        cell.onfocus = () => this.#cells.forEach((each) => (each.tabIndex = each === cell ? 0 : -1));
        line.append(cell);
        this.#cells.push(cell);
      }
      grid.append(line);
    }
    this.#cells[Math.floor(rows / 2) * columns + Math.floor(columns / 2)].tabIndex = 0;
    grid.append(this.#arrows);
    return grid;
  }

  #step(event, row, column) {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const { rows, columns } = this.#game.grid;
    const sign = this.#grid.classList.contains("turned") ? -1 : 1;
    const [down, right] = ARROWS[event.key].map((step) => sign * step);
    const within = (at, size) => Math.min(Math.max(at, 0), size - 1);
    this.#cells[within(row + down, rows) * columns + within(column + right, columns)].focus();
  }

  // The moves that a click on this cell would make. A stone is dropped anywhere in its column.
  #movesTo(cell) {
    const { columns } = this.#game.grid;
    const drops = this.#game.style === "connect4";
    const reaches = (move) => (drops ? move.to % columns === cell % columns : move.to === cell);
    return this.#options.filter((move) => reaches(move) && [null, this.#selected].includes(move.from));
  }

  #click(cell) {
    if (!this.#options.length) return;
    const moves = this.#movesTo(cell);
    const canLeave = this.#options.some((move) => move.from === cell);
    if (moves.length === 1) return this.#onPlay(moves[0].action);
    if (moves.length > 1) return this.#offer(moves);
    this.#selected = canLeave && cell !== this.#selected ? cell : null;
    this.#draw();
  }

  #draw() {
    const { grid } = this.#game;
    const last = this.#position.history.at(-1);
    const targets = this.#options.filter((move) => [null, this.#selected].includes(move.from));
    const letters = [...(this.#position.cells ?? "")];
    for (const [number, cell] of this.#cells.entries()) {
      const letter = letters[number];
      const seat = grid.pieces.findIndex((own) => own.includes(letter));
      const holds = seat >= 0 ? `seat${seat % 6}` : ({ ".": "empty", " ": "unused" }[letter] ?? "neutral");
      const marks = {
        last: number === last?.to,
        left: number === last?.from,
        selected: number === this.#selected,
        target: targets.some((move) => move.to === number),
        movable: this.#options.some((move) => move.from === number),
        crowned: seat >= 0 && !grid.pieces[seat].startsWith(letter),
      };
      cell.className = ["cell", holds, ...Object.keys(marks).filter((name) => marks[name])].join(" ");
      const needsLetter = holds === "neutral" || seat >= 0;
      const [figure, name] = (this.#game.style === "chess" && CHESS_PIECES[letter.toLowerCase()]) || [];
      cell.firstChild.textContent = figure ?? (this.#game.style === "plain" && needsLetter ? letter : "");
      const content = seat >= 0 ? this.#game.seatNames[seat] : holds;
      cell.ariaLabel = `${cell.dataset.name}, ${content}${name || marks.crowned ? ` ${name ?? letter}` : ""}`;
    }
    this.#offer([]);
  }

  #offer(doubtful) {
    const moves = [...doubtful, ...this.#options.filter((move) => move.to === null)];
    const button = (text, action) =>
      element("button", { onclick: () => this.#options.length && this.#onPlay(action) }, text);
    const name = (move) => (move.odds === null ? move.name : `${move.name} (${percent(move.odds)})`);
    refill(this.#buttons, moves.map((move) => button(name(move), move.action)));
  }
}
