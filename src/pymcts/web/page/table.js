// A game with hidden information. The server holds it, and the address holds only its name.

import { ask, stream } from "./api.js";
import { byId, element, figure, refill } from "./dom.js";
import { showError, showHeader, showLines, watchTraining } from "./panels.js";

const game = await ask("game");
game.seatNames = Array.from({ length: game.seats }, (_, seat) => `Seat ${seat}`);
let work = new AbortController();

async function visit(request, status) {
  work.abort();
  const { signal } = (work = new AbortController());
  byId("error").hidden = byId("analysis").hidden = true;
  byId("status").textContent = status;
  for (const button of byId("options").children) button.ariaDisabled = true;
  document.body.ariaBusy = true;
  try {
    for await (const view of stream("table", request, signal)) if (view.table) return show(view);
    throw new Error("The server stopped before it had moved.");
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

function show({ table, seat, information, options, returns, hint }) {
  history.replaceState(null, "", `#${table}`);
  byId("seat").value = seat;
  byId("information").textContent = information;
  const play = (action) => (event) => {
    if (event.target.ariaDisabled !== "true") visit({ table, action }, "The others are playing…");
  };
  const button = ({ action, name }) => element("button", { onclick: play(action) }, name);
  refill(byId("options"), options.map(button));
  byId("hint").ariaDisabled = !options.length;
  byId("analysis").hidden = !hint;
  showLines(game, hint, seat);
  byId("status").textContent = statusOf(seat, options, returns);
  document.body.ariaBusy = false;
}

function statusOf(seat, options, returns) {
  if (!returns) return options.length ? `Your move, as seat ${seat}` : "The game was cut off";
  return `Game over: you get ${figure(returns[seat])}`;
}

const current = () => ({ table: location.hash.slice(1) || null });
const deal = () => visit({ seat: Number(byId("seat").value) }, "Dealing…");
const resume = () => visit(current(), "Dealing…");

showHeader(game);
byId("seat").append(...game.seatNames.map((name, seat) => new Option(name, seat)));
byId("new").onclick = byId("seat").onchange = deal;
byId("hint").onclick = () => visit({ ...current(), hint: true }, "Thinking…");
byId("retry").onclick = resume;
resume();
if (game.has_run) watchTraining();
