// What is shown beside the board: the best lines, the tree, the moves, and the curves.

import { ask } from "./api.js";
import { chart } from "./chart.js";
import { byId, count, element, figure, percent, refill } from "./dom.js";

const MOST_LINES = 5;
const TRAINING_PERIOD = 3000; // ms

export function showHeader(game) {
  document.title = `${game.name} · pymcts`;
  byId("title").textContent = game.name;
  byId("player").textContent = `against ${game.player}`;
}

export function showError(error) {
  byId("error").firstChild.textContent = error.message;
  byId("error").hidden = false;
}

// In a duel a value reads best as the expected score.
export function valueText(game, value) {
  if (!game.duel || !game.range) return figure(value);
  const [low, high] = game.range;
  return percent((value - low) / (high - low));
}

export function showLines(game, view, mover) {
  const cells = (line) => [
    line.names[0],
    valueText(game, line.value),
    count(line.visits),
    percent(line.prior),
    line.names.slice(1).join(" "),
  ];
  const row = (line) => element("tr", {}, ...cells(line).map((text) => element("td", {}, text)));
  byId("lines").replaceChildren(...(view?.lines ?? []).slice(0, MOST_LINES).map(row));
  if (!view) return byId("verdict").replaceChildren();
  const basis = view.proven ? "proven" : `${count(view.simulations)} simulations`;
  const value = `${valueText(game, view.value)} for ${game.seatNames[mover]}`;
  byId("verdict").textContent = `${value}, ${basis}`;
}

// Branches are updated in place, so that they stay unfolded, and keep the focus, as the tree grows.
export function showTree(game, nodes, list = byId("tree")) {
  const old = new Map([...list.children].map((item) => [item.dataset.action, item]));
  for (const [place, node] of nodes.entries()) {
    const item = old.get(String(node.action)) ?? newBranch(node.action);
    old.delete(String(node.action));
    const [summary, replies] = item.firstChild.children;
    const value = node.value === null ? "" : `${valueText(game, node.value)}, `;
    summary.firstChild.textContent = node.name;
    summary.lastChild.textContent = ` ${value}${count(node.visits)} visits`;
    item.className = node.replies.length ? "" : "leaf";
    item.style.order = place;
    showTree(game, node.replies, replies);
    if (!item.parentNode) list.append(item);
  }
  for (const item of old.values()) item.remove();
}

function newBranch(action) {
  const summary = element("summary", {}, element("b"), element("span", { className: "quiet" }));
  const item = element("li", {}, element("details", {}, summary, element("ul")));
  item.dataset.action = action;
  return item;
}

export function showMoves(history, ply, goTo) {
  const button = (number, ...content) =>
    element("button", { ariaCurrent: number === ply, onclick: () => goTo(number) }, ...content);
  const numbered = (move, index) =>
    button(index + 1, element("small", { className: "quiet" }, `${index + 1}. `), move.name);
  refill(byId("moves"), [button(0, "Start"), ...history.map(numbered)]);
}

// `values` holds, for the plies that were searched, the mover and its value.
export function showValues(game, values) {
  const points = game.seatNames.map(() => []);
  values.forEach(({ mover, value }, ply) => {
    if (game.duel) points[0].push([ply, mover ? -value : value]);
    else points[mover].push([ply, value]);
  });
  const series = game.seatNames.map((name, seat) => ({ name, points: points[seat] }));
  const known = series.filter((each) => each.points.length);
  byId("values-panel").hidden = !known.length;
  const options = { unit: "moves", range: game.range, format: (value) => valueText(game, value) };
  if (known.length) byId("values").replaceChildren(chart(known, options));
}

function showTraining({ summary, rows, snapshots }) {
  const curve = (name, ...columns) => ({
    name,
    points: rows
      .filter((row) => ["seconds", ...columns].every((column) => column in row))
      .map((row) => [row.seconds / 60, ...columns.map((column) => row[column])]),
  });
  const charts = [
    [curve("Elo", "elo", "elo_low", "elo_high")],
    [curve("Mean return", "mean_return")],
    [curve("Policy loss", "policy_loss"), curve("Value loss", "value_loss")],
  ].filter((series) => series.every((each) => each.points.length));
  byId("training").hidden = false;
  byId("summary").textContent = summary;
  byId("curves").replaceChildren(...charts.map((series) => chart(series, { unit: "minutes" })));

  const menu = byId("snapshot");
  if (!menu) return;
  byId("snapshot-field").hidden = false;
  const chosen = menu.value || "latest";
  const values = [...new Set(["latest", ...snapshots.map(String).reverse(), chosen])];
  if (document.activeElement === menu) return; // It may be open.
  if (String(values) === String([...menu.options].map((option) => option.value))) return;
  const name = (value) => (value === "latest" ? "Latest" : `Iteration ${value}`);
  menu.replaceChildren(...values.map((value) => new Option(name(value), value)));
  menu.value = chosen;
}

export async function watchTraining() {
  try {
    if (!document.hidden) showTraining(await ask("run"));
  } catch (error) {
    byId("summary").textContent = error.message;
  }
  setTimeout(watchTraining, TRAINING_PERIOD);
}
