// A small line chart.

import { element, figure, shape } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [360, 110, 40, 8, 8, 18];

// Each series has a `name` and `points`: [x, y], or [x, y, low, high] with an interval.
export function chart(series, { unit, range, format = figure }) {
  const points = series.flatMap((each) => each.points);
  const ys = range ?? points.flatMap((point) => point.slice(1));
  const [low, high] = [Math.min(...ys), Math.max(...ys)];
  const end = Math.max(...points.map(([x]) => x)) || 1;
  const x = (value) => LEFT + ((WIDTH - LEFT - RIGHT) * value) / end;
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * (value - low)) / (high - low || 1);

  const label = series.map((each) => each.name).join(" and ");
  const picture = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
  const text = (left, top, words) => shape("text", { x: left, y: top, "text-anchor": "end" }, words);
  for (const level of new Set([low, (low + high) / 2, high])) {
    picture.append(shape("path", { class: "level", d: `M${LEFT} ${y(level)}H${x(end)}` }));
    picture.append(text(LEFT - 5, y(level) + 3, format(level)));
  }
  picture.append(text(x(end), HEIGHT - 3, `${figure(end)} ${unit}`));
  const legend = element("figcaption");
  for (const [number, each] of series.entries()) {
    const colour = `series${number % 4}`;
    const path = each.points.map(([a, b]) => `${x(a)} ${y(b)}`).join("L");
    const bars = each.points.filter((point) => point.length > 2);
    const marks = bars.map(([a, , from, to]) => `M${x(a)} ${y(from)}V${y(to)}`).join("");
    picture.append(shape("path", { class: `interval ${colour}`, d: marks }));
    picture.append(shape("path", { class: `curve ${colour}`, d: `M${path}h0` }));
    legend.append(element("span", { className: colour }, each.name));
  }
  return element("figure", {}, picture, legend);
}
