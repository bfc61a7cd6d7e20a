// A bar chart of in and out.

import {make, replace, svg, table} from "./dom.js";

const HEIGHT = 210;
const MARGIN = {top: 10, right: 14, bottom: 24};
const TICK_SPACE = 52;
const WIDEST_BAR = 36;

/** A step of 1, 2 or 5 times a power of ten, of which at most four reach `most`. */
function gridStep(most) {
  for (let power = 1; ; power *= 10) {
    const step = [1, 2, 5].map((factor) => factor * power).find((size) => size * 4 >= most);
    if (step) return step;
  }
}

const sentence = (bar) => `${bar.name}: ${bar.in.toLocaleString()} in, ${bar.out.toLocaleString()} out`;

function drawing(bars, width, onPoint) {
  const most = Math.max(1, ...bars.map((bar) => Math.max(bar.in, bar.out)));
  const step = gridStep(most);
  const levels = Array.from({length: Math.ceil(most / step) + 1}, (_, index) => index * step);
  const left = 14 + 8 * levels.at(-1).toLocaleString().length;
  const floor = HEIGHT - MARGIN.bottom;
  const y = (count) => floor - (count / levels.at(-1)) * (floor - MARGIN.top);
  const slot = (width - left - MARGIN.right) / bars.length;
  const centre = (index) => left + (index + 0.5) * slot;
  const thickness = Math.min(slot * 0.4, WIDEST_BAR);
  const column = (look, x, count) => count > 0 &&
    svg("rect", {class: look, x, y: Math.min(y(count), floor - 1), width: thickness, height: Math.max(floor - y(count), 1)});

  const ticks = bars.flatMap((bar, index) => (bar.tick ? [svg("text", {x: centre(index), y: HEIGHT - 6}, bar.tick)] : []));
  const fewest = Math.ceil((TICK_SPACE * ticks.length) / (slot * bars.length));
  const every = [1, 2, 3, 4, 6, 7].find((round) => round >= fewest) ?? fewest;
  return svg("svg", {width, height: HEIGHT, "aria-hidden": true},
    levels.flatMap((level) => [
      svg("line", {x1: left, x2: width - MARGIN.right, y1: y(level), y2: y(level)}),
      svg("text", {class: "level", x: left - 8, y: y(level) + 4}, level.toLocaleString()),
    ]),
    ticks.filter((_, index) => index % every === 0),
    bars.map((bar, index) => Object.assign(
      svg("g", {},
        svg("rect", {class: "slot", x: left + index * slot, y: MARGIN.top, width: slot, height: floor - MARGIN.top}),
        column("in", centre(index) - thickness, bar.in),
        column("out", centre(index), bar.out)),
      {onpointerenter: () => onPoint(bar)})));
}

/** Each of `bars` has a `name`, perhaps a `tick`, and its `in` and `out`. The table serves screen readers too. */
export function chart(bars) {
  const busiest = bars.reduce((best, bar) => (bar.in + bar.out > best.in + best.out ? bar : best));
  const caption = make("figcaption.quiet", {}, busiest.in + busiest.out ? `Busiest was ${sentence(busiest)}` : "Nothing was counted.");
  const plot = make("div.plot");
  new ResizeObserver(() => {
    if (plot.clientWidth) replace(plot, drawing(bars, plot.clientWidth, (bar) => (caption.textContent = sentence(bar))));
  }).observe(plot);
  const numbers = make("details", {}, make("summary", {}, "As a table"));
  numbers.addEventListener("toggle", () => numbers.append(
    table(["Time", "In", "Out"], bars.map((bar) => [bar.name, bar.in.toLocaleString(), bar.out.toLocaleString()]))), {once: true});
  return [make("figure", {}, plot, caption), numbers];
}
