// A camera's zones, lines and masks as one list. A shape keeps its units and every key that it came with.

export const KINDS = {
  line: {key: "lines", word: "Line", fewest: 2, usual: [[0.5, 0.2], [0.5, 0.8]]},
  zone: {key: "zones", word: "Zone", fewest: 3, usual: [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]]},
  mask: {key: "ignore", word: "Mask", fewest: 3, usual: [[0.1, 0.1], [0.3, 0.1], [0.3, 0.3], [0.1, 0.3]]},
};

/** Each is a `kind` and the `keys` of the API, which for a mask are just its points. */
export const shapesOf = (camera) =>
  Object.entries(KINDS).flatMap(([kind, {key}]) =>
    structuredClone(camera[key]).map((item) => ({kind, keys: kind === "mask" ? {points: item} : item})));

/** The camera's `lines`, `zones` and `ignore`. */
export const listsOf = (shapes) =>
  Object.fromEntries(Object.entries(KINDS).map(([kind, {key}]) =>
    [key, shapes.filter((shape) => shape.kind === kind).map(({keys}) => (kind === "mask" ? keys.points : keys))]));

export function newShape(kind, shapes) {
  let number = 1;
  while (shapes.some(({keys}) => keys.name === `${KINDS[kind].word} ${number}`)) ++number;
  return {kind, keys: {...(kind !== "mask" && {name: `${KINDS[kind].word} ${number}`}), points: []}};
}

export const nameOf = (shape, shapes) =>
  shape.keys.name ?? `Mask ${shapes.filter(({kind}) => kind === "mask").indexOf(shape) + 1}`;

function isInShares({kind, keys}) {
  const numbers = keys.points.flat();
  if (kind === "mask") return numbers.every((number) => number >= 0 && number <= 1);
  return keys.units ? keys.units.trim().toLowerCase() === "shares" : numbers.every((number) => Math.abs(number) < 2);
}

/** The picture's width and height in the shape's units. `frame` is the analysed size. */
const extentOf = (shape, frame) => (isInShares(shape) ? [1, 1] : (shape.keys.size ?? frame));

/** The points as shares of the picture. */
export function sharesOf(shape, frame) {
  const [width, height] = extentOf(shape, frame);
  return shape.keys.points.map(([x, y]) => [x / width, y / height]);
}

/** As Array's splice, with the new points in shares. */
export function splicePoints(shape, frame, start, count, ...shares) {
  const extent = extentOf(shape, frame);
  const digits = isInShares(shape) ? 4 : 1;
  const stored = (point) => point.map((share, axis) => Number((share * extent[axis]).toFixed(digits)));
  shape.keys.points.splice(start, count, ...shares.map(stored));
}
