// One game, which this tab alone holds. Every change ends in `refresh`.

import { ask, stream } from "./api.js";
import { Board } from "./board.js";
import { byId, count, element, figure } from "./dom.js";
import { showError, showHeader, showLines, showMoves, showTree, showValues, valueText, watchTraining } from "./panels.js";

const CHANCE = -1;
const STRENGTHS = [1, 10, 100, 1000, 10_000, 100_000];
const ROLL_DELAY = 400; // ms, to see the position before chance changes it
const SEAT_NAMES = {
  checkers: ["White", "Black"],
  chess: ["White", "Black"],
  connect4: ["Red", "Yellow"],
  go: ["Black", "White"],
  gomoku: ["Black", "White"],
  othello: ["Black", "White"],
  tictactoe: ["X", "O"],
};

const game = await ask("game");
const ownName = (seat) => `Seat ${seat}${game.grid?.pieces[seat] ? ` (${game.grid.pieces[seat]})` : ""}`;
game.seatNames = SEAT_NAMES[game.style] ?? Array.from({ length: game.seats }, (_, seat) => ownName(seat));
const board = new Board(game, byId("board"), byId("options"), play);
const seats = new Map(); // for each seat, and for chance, the menu that says who moves

let start = null; // the text of the position that the game began from, unless it is the usual one
let moves = []; // all of the game's actions
let ply = 0; // how many of them have been made in the position that is shown
let past = []; // the server's description of each
let shownMover = null;
let isThinking = false; // whether the engine or chance is about to move
let values = [];
let work = new AbortController(); // whatever is under way for that position

function play(action) {
  moves = [...moves.slice(0, ply), action];
  past = [...past.slice(0, ply), { mover: shownMover, name: "…" }];
  values.length = Math.min(values.length, ply + 1);
  goTo(ply + 1);
}

function goTo(number) {
  ply = Math.min(number, moves.length);
  refresh();
}

function restart(actions, text = null) {
  [start, moves, past, values] = [text, actions, [], []];
  goTo(moves.length);
}

// The game in hand is kept unless the server can read the text.
async function setUp(event) {
  event.preventDefault();
  const text = byId("position").value.trim() || null;
  try {
    await ask("position", { moves: [], start: text });
    restart([], text);
  } catch (error) {
    showError(error);
  }
}

const isHuman = (mover) => seats.get(mover)?.value === "human";

// Back to the person's last turn, so that the engine does not move again at once.
function undo() {
  const turn = past.slice(0, ply).findLastIndex((move) => isHuman(move.mover));
  if (turn < 0) return;
  moves.length = past.length = turn;
  values.length = Math.min(values.length, turn + 1);
  goTo(turn);
}

async function refresh() {
  work.abort();
  const { signal } = (work = new AbortController());
  board.close();
  byId("error").hidden = true;
  document.body.ariaBusy = true;
  try {
    const position = await ask("position", { moves: moves.slice(0, ply), start }, signal);
    const { mover } = position;
    if (mover === CHANCE && !seats.has(CHANCE)) addSeat(CHANCE, "Chance", "Random", false);
    const isAutomatic = mover !== null && ply === moves.length && !isHuman(mover);
    show(position, isAutomatic);
    if (isAutomatic) await move(position, signal);
    else if (byId("analyse").checked && !document.hidden) await analyse(position, signal);
  } catch (error) {
    if (signal.aborted) return;
    isThinking = false;
    showError(error);
  }
}

// A move that is being searched goes on. The analysis then starts with the next position.
function refreshAnalysis() {
  byId("analysis").hidden = !byId("analyse").checked;
  if (isThinking) board.showHints([]);
  else refresh();
}

function show(position, isAutomatic) {
  [shownMover, isThinking] = [position.mover, isAutomatic];
  past = [...position.history, ...past.slice(ply)];
  if (position.roll !== null && !position.options.length) {
    position.options = [{ action: position.roll, name: "Roll", from: null, to: null, odds: null }];
  }
  const query = start === null ? "" : `?${new URLSearchParams({ position: start })}`;
  history.replaceState(null, "", location.pathname + query + (moves.length ? `#${moves.join(",")}` : ""));
  byId("position").value = position.position ?? "";
  board.turn(isHuman(1) && !isHuman(0));
  board.show(position, !isAutomatic);
  showMoves(past, ply, goTo);
  showValues(game, values);
  showLines(game, null);
  showTree(game, []);
  byId("analysis").hidden = !byId("analyse").checked;
  byId("undo").ariaDisabled = !past.slice(0, ply).some((each) => isHuman(each.mover));
  byId("status").textContent = statusOf(position, isAutomatic);
  document.body.ariaBusy = isAutomatic;
}

function statusOf({ mover, returns, result }, isAutomatic) {
  if (mover === CHANCE) return "Chance moves";
  if (mover !== null) return `${game.seatNames[mover]} ${isAutomatic ? "is thinking…" : "to move"}`;
  if (!game.duel) return `Game over: ${returns.map(figure).join(", ")}`;
  if (!returns[0]) return "Game over: a draw";
  return `Game over: ${game.seatNames[returns[0] > 0 ? 0 : 1]} wins${result ? ` (${result})` : ""}`;
}

async function move(position, signal) {
  if (position.mover === CHANCE) {
    await new Promise((resolve) => setTimeout(resolve, ROLL_DELAY));
    signal.throwIfAborted();
    return play(position.roll);
  }
  const simulations = Number(byId("strength").value) || null;
  for await (const view of stream("search", { ...request("move"), simulations }, signal)) {
    if (view.lines) note(position, view);
    if (view.action !== null) return play(view.action);
    if (view.resigns) {
      byId("status").textContent = `Game over: ${game.seatNames[position.mover]} resigns`;
      document.body.ariaBusy = false;
      return;
    }
  }
  throw new Error("The server stopped before it had moved.");
}

async function analyse(position, signal) {
  if (position.mover === null || position.mover === CHANCE) return;
  for await (const view of stream("search", request("analysis"), signal)) note(position, view);
}

function request(purpose) {
  const snapshot = byId("snapshot").value || "latest";
  return {
    moves: moves.slice(0, ply),
    start,
    purpose,
    snapshot: snapshot === "latest" ? snapshot : Number(snapshot),
  };
}

function note({ mover }, view) {
  values[ply] = { mover, value: view.value };
  showValues(game, values);
  if (!byId("analyse").checked) return;
  board.showHints(view.lines.map((line) => ({ ...line, label: valueText(game, line.value) })));
  showLines(game, view, mover);
  if (view.tree) showTree(game, view.tree);
}

function addSeat(seat, name, automatic, isYours) {
  const choices = [new Option("You", "human"), new Option(automatic, "automatic")];
  const menu = element("select", { id: `seat${seat}`, onchange: refresh }, ...choices);
  menu.value = isYours ? "human" : "automatic";
  seats.set(seat, menu);
  byId("seats").append(element("label", {}, name, menu));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #position")) return;
  if (event.key === "u") undo();
  if (event.key === "a") byId("analyse").click();
}

function followAddress() {
  const actions = (location.hash.match(/\d+/g) ?? []).map(Number);
  restart(actions, new URLSearchParams(location.search).get("position"));
}

showHeader(game);
game.seatNames.forEach((name, seat) => addSeat(seat, name, "Engine", seat === 0));
byId("strength-field").hidden = game.budget === null;
byId("strength").append(new Option(`Usual (${game.budget})`, ""));
byId("strength").append(...STRENGTHS.map((each) => new Option(count(each), each)));
byId("new").onclick = () => restart([]);
byId("position-form").hidden = !game.has_text;
byId("position-form").onsubmit = setUp;
byId("undo").onclick = undo;
byId("analyse").onchange = refreshAnalysis;
byId("strength").onchange = byId("snapshot").onchange = refresh;
byId("retry").onclick = refresh;
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => byId("analyse").checked && refreshAnalysis());
window.addEventListener("hashchange", followAddress);
followAddress();
if (game.has_run) watchTraining();
