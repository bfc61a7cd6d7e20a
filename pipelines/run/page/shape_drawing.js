// How a shape and its handles look. Points here are in the pixels of the page.

import {svg} from "./dom.js";

const ARROW = 30;
const TOUCH_RADIUS = 20;
/** A shorter edge has no room for a handle in its middle. */
const SHORTEST_SPLIT = 56;

const middle = ([ax, ay], [bx, by]) => [(ax + bx) / 2, (ay + by) / 2];
const length = ([a, b]) => Math.hypot(b[0] - a[0], b[1] - a[1]);
const edgesOf = (points, closed) =>
  points.slice(0, closed ? undefined : -1).map((point, index) => [point, points[(index + 1) % points.length]]);

/** Walking from the first point to the last, "in" is to the right. */
function arrow(points) {
  const [edge] = edgesOf(points, false).sort((a, b) => length(b) - length(a));
  if (!edge || !length(edge)) return [];
  const [[ax, ay], [bx, by]] = edge;
  const [x, y] = middle(edge[0], middle(...edge));  // clear of the handle in the middle
  const [dx, dy] = [(ay - by) / length(edge), (bx - ax) / length(edge)];
  return [
    svg("path", {class: "arrow", d: `M0 -1.5H${ARROW - 11}V-7L${ARROW} 0L${ARROW - 11} 7V1.5H0Z`,
                 transform: `matrix(${[dx, dy, -dy, dx, x, y]})`}),
    svg("text", {class: "in", x: x + dx * (ARROW + 11), y: y + dy * (ARROW + 11)}, "in"),
  ];
}

/** `size` is the picture's. A shape that is still being drawn is not `closed`. */
export function outline({kind, name, points, closed, size}) {
  const [left, top] = points.reduce((best, point) => (point[1] < best[1] ? point : best), points[0]);
  const onRight = left > size[0] / 2;
  const tag = closed ? "polygon" : "polyline";
  return [
    svg(tag, {class: "reach", points: points.join(" ")}),
    svg(tag, {class: "edge", points: points.join(" ")}),
    ...(kind === "line" ? arrow(points) : []),
    svg("text", {
      class: onRight ? "name ending" : "name",
      x: onRight ? Math.min(left, size[0]) - 12 : Math.max(left, 0) + 12,
      y: Math.max(top - 12, 12),
    }, name),
  ];
}

/** A point that lies outside the picture has its handle at the edge. */
export function handles({points, closed, size}, chosen, withMiddles) {
  const handle = (look, index, point, label) => {
    const [x, y] = point.map((value, axis) => Math.min(Math.max(value, 0), size[axis]));
    return svg("g", {class: `handle ${look}`, "data-handle": `${look.split(" ")[0]} ${index}`, tabindex: 0, role: "button",
                     "aria-label": label, transform: `translate(${x} ${y})`},
      svg("circle", {class: "reach", r: TOUCH_RADIUS}),
      svg("circle", {class: "dot", r: 7}),
      look === "middle" && svg("path", {d: "M-4 0H4M0 -4V4"}));
  };
  return [
    ...(withMiddles ? edgesOf(points, closed) : []).map((edge, index) =>
      length(edge) >= SHORTEST_SPLIT && handle("middle", index, middle(...edge), `Add a point after point ${index + 1}`)),
    ...points.map((point, index) => handle(index === chosen ? "point chosen" : "point", index, point, `Point ${index + 1}`)),
  ];
}
