// Draws and moves shapes on a camera's picture, by mouse, touch and keys.

import {svg} from "./dom.js";
import {handles, outline} from "./shape_drawing.js";
import {KINDS, nameOf, newShape, sharesOf, splicePoints} from "./shapes.js";

/** A finger moves by some pixels in a tap. */
const SLOP = 6;
const KEY_STEPS = {ArrowLeft: [-0.01, 0], ArrowRight: [0.01, 0], ArrowUp: [0, -0.01], ArrowDown: [0, 0.01]};

const within = (point) => point.map((share) => Math.min(Math.max(share, 0), 1));

export class Canvas {
  root = svg("svg", {class: "canvas", role: "group", "aria-label": "Shapes on the picture"});
  shapes = [];
  /** The analysed width and height, once the picture is there. */
  frame = null;
  selected = null;
  /** The index of the selected shape's chosen point, or -1. */
  point = -1;
  /** Whether taps add points to the selected shape. */
  isDrawing = false;
  #drag = null;

  constructor(onChange) {
    this.onChange = onChange;
    this.root.onpointerdown = (event) => this.#press(event);
    this.root.onpointermove = (event) => this.#move(event);
    this.root.onpointerup = this.root.onpointercancel = (event) => this.#release(event);
    this.root.onkeydown = (event) => this.#key(event);
    new ResizeObserver(() => this.draw()).observe(this.root);
  }

  /** A shape that was being drawn stays only if it has enough points. */
  select(shape) {
    if (this.isDrawing && !this.hasEnoughPoints()) this.shapes.splice(this.shapes.indexOf(this.selected), 1);
    Object.assign(this, {selected: this.shapes.includes(shape) ? shape : null, point: -1, isDrawing: false});
    this.changed();
  }

  begin(kind) {
    this.select(null);
    this.shapes.push(newShape(kind, this.shapes));
    Object.assign(this, {selected: this.shapes.at(-1), isDrawing: true});
    this.changed();
  }

  /** With too few points, the shape gets usual ones, which keys can move. */
  finish() {
    if (!this.hasEnoughPoints()) this.#splice(0, Infinity, ...KINDS[this.selected.kind].usual);
    this.select(this.selected);
  }

  removeShape() {
    this.shapes.splice(this.shapes.indexOf(this.selected), 1);
    this.isDrawing = false;
    this.select(null);
  }

  hasEnoughPoints(spare = 0) {
    return this.selected.keys.points.length >= KINDS[this.selected.kind].fewest + spare;
  }

  canRemovePoint() {
    return this.point >= 0 && this.hasEnoughPoints(1);
  }

  removePoint() {
    if (!this.canRemovePoint()) return;
    this.#splice(this.point, 1);
    this.point = -1;
    this.changed();
  }

  changed() {
    this.draw();
    this.onChange();
  }

  draw() {
    if (!this.frame) return;
    const {width, height} = this.root.getBoundingClientRect();
    const view = (shape) => ({
      kind: shape.kind,
      name: nameOf(shape, this.shapes),
      points: sharesOf(shape, this.frame).map(([x, y]) => [x * width, y * height]),
      closed: shape.kind !== "line" && !(this.isDrawing && shape === this.selected),
      size: [width, height],
    });
    const group = (shape, index) => shape.keys.points.length > 0 &&
      svg("g", {class: `shape ${shape.kind}${shape === this.selected ? " selected" : ""}`, "data-shape": index}, outline(view(shape)));
    const focused = this.root.contains(document.activeElement) && document.activeElement.dataset.handle;
    // Lines come first in the list and last here, so that they can be picked within a zone.
    this.root.replaceChildren(
      svg("svg", {}, this.shapes.map(group).reverse()),
      svg("g", {class: this.selected?.kind ?? ""}, this.selected && handles(view(this.selected), this.point, !this.isDrawing)));
    if (focused) this.focus(focused);
  }

  focus(handle) {
    this.root.querySelector(`[data-handle="${handle}"]`)?.focus({preventScroll: true});
  }

  #points() {
    return sharesOf(this.selected, this.frame);
  }

  #splice(...change) {
    splicePoints(this.selected, this.frame, ...change);
  }

  #place(event) {
    const {left, top, width, height} = this.root.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height];
  }

  /** Chooses a handle's point. The handle of an edge's middle first makes one there. */
  #choose(handle) {
    const [look, number] = handle.split(" ");
    this.point = Number(number);
    if (look !== "middle") return;
    const points = this.#points();
    const [a, b] = [points[this.point], points[++this.point % points.length]];
    this.#splice(this.point, 0, within([(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]));
  }

  #press(event) {
    if (!this.frame || event.button !== 0 || !event.isPrimary) return;
    event.preventDefault();
    const {handle, shape} = event.target.closest("[data-handle], [data-shape]")?.dataset ?? {};
    const place = this.#place(event);
    if (this.isDrawing && handle && this.hasEnoughPoints()) return this.finish();
    if (handle) this.#choose(handle);
    else if (this.isDrawing) this.#addPoint(place);
    else this.select(this.shapes[shape]);
    if (!this.selected) return;
    this.#drag = {x: event.clientX, y: event.clientY, place, points: this.#points(), hasMoved: false};
    this.root.setPointerCapture(event.pointerId);
    this.changed();
    if (this.point >= 0) this.focus(`point ${this.point}`);
  }

  #addPoint(place) {
    this.point = this.selected.keys.points.length;
    this.#splice(this.point, 0, within(place));
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag || !event.isPrimary || !this.selected) return;
    if (!drag.hasMoved && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < SLOP) return;
    const place = this.#place(event);
    // A line can also be drawn in one stroke.
    if (this.isDrawing && this.selected.kind === "line" && !this.hasEnoughPoints()) this.#addPoint(place);
    drag.hasMoved = true;
    if (this.point >= 0) this.#splice(this.point, 1, within(place));
    else this.#shift(drag.points, place.map((share, axis) => share - drag.place[axis]));
    this.draw();
  }

  /** Moves the whole shape, but no further out of the picture than it was. */
  #shift(points, wanted) {
    const [dx, dy] = wanted.map((step, axis) => {
      const values = points.map((point) => point[axis]);
      return Math.min(Math.max(step, Math.min(-Math.min(...values), 0)), Math.max(1 - Math.max(...values), 0));
    });
    this.#splice(0, Infinity, ...points.map(([x, y]) => [x + dx, y + dy]));
  }

  #release(event) {
    if (!this.#drag || !event.isPrimary) return;
    this.#drag = null;
    if (this.isDrawing && this.selected.kind === "line" && this.hasEnoughPoints()) this.finish();
    else this.changed();
  }

  #key(event) {
    const {handle} = event.target.dataset;
    const step = KEY_STEPS[event.key];
    const removes = ["Delete", "Backspace"].includes(event.key);
    const acts = ["Enter", " "].includes(event.key) || (handle?.startsWith("point") && (step || removes));
    if (!handle || !acts) return;
    event.preventDefault();
    if (this.isDrawing && event.key === "Enter") return this.finish();
    this.#choose(handle);
    const index = this.point;
    if (step) this.#splice(index, 1, within(this.#points()[index].map((share, axis) => share + step[axis])));
    if (removes) this.removePoint();
    this.changed();
    this.focus(`point ${Math.min(index, this.selected.keys.points.length - 1)}`);
  }
}
