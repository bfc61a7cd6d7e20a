// Edits a camera's zones, lines and masks on its picture, and saves them.

import {address, cameraPath, get, send, viewAddress} from "./api.js";
import {Canvas} from "./canvas.js";
import {button, make, Message, named, replace, title, update} from "./dom.js";
import {fileChanges} from "./file_changes.js";
import {shapeFields} from "./shape_form.js";
import {KINDS, listsOf, nameOf, shapesOf} from "./shapes.js";
import {cameraStatus, watchStatus} from "./status.js";

const PICTURE_WIDTH = 1600;
const NOTE = "Saving restarts this camera.";

const sortedKeys = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);
const isSame = (a, b) => JSON.stringify(a, sortedKeys) === JSON.stringify(b, sortedKeys);

function hintFor({frame, selected, isDrawing}) {
  if (!frame) return "The camera has given no picture to draw on yet.";
  if (!selected) return "A line counts crossings, a zone counts visits, and a mask hides objects from both.";
  if (!isDrawing) return "Drag the shape or its points, or move a point with the arrow keys. A + adds a point.";
  return selected.kind === "line" ? "Tap or click where the line starts, and where it ends."
                                  : "Tap or click each corner in turn, and then Done.";
}

class Editor {
  #canvas = new Canvas(() => this.#show());
  #message = new Message();
  #image = make("img", {alt: "The camera's picture", draggable: false});
  #stage = make("div.stage", {hidden: true}, this.#image, this.#canvas.root);
  #tools = make("div.actions");
  #hint = make("p.quiet", {role: "status"});
  #list = make("div.shapes");
  #form = make("form", {onsubmit: (event) => event.preventDefault()});
  #file = make("div");
  #discard = button("Discard", () => confirm("Discard your changes?") && this.load(this.saved));
  #formShape = null;
  #hadChanges = false;

  constructor(name) {
    this.name = name;
    const save = button("Save", () => this.#form.reportValidity() && this.#message.during("Saving…", () => this.#save()), ".primary");
    this.parts = [
      title(`Zones of ${name}`, make("a.button", {href: viewAddress("camera", {name})}, "Back")),
      make("div.columns", {},
        make("div.panel.drawing", {}, this.#tools, this.#stage, this.#hint),
        make("div", {}, make("section.panel", {}, make("h2", {}, "Shapes"), this.#list, this.#form), this.#file)),
      make("div.save-bar", {}, this.#message.root, make("div.actions", {}, this.#discard, save)),
    ];
    this.#image.onerror = () => this.#image.removeAttribute("src");
  }

  load(camera) {
    const canvas = this.#canvas;
    const name = canvas.selected && nameOf(canvas.selected, canvas.shapes);
    this.saved = camera;
    Object.assign(canvas, {shapes: shapesOf(camera), isDrawing: false});
    canvas.select(canvas.shapes.find((shape) => nameOf(shape, canvas.shapes) === name));
    replace(this.#file, fileChanges(camera, (original) => this.load(original)));
    this.#message.say(NOTE);
  }

  /** The picture stands still, for drawing. */
  takePicture() {
    const camera = cameraStatus(this.name);
    if (!camera?.width) return;
    this.#image.onload = () => {
      this.#stage.hidden = false;
      this.#stage.style.setProperty("--ratio", this.#image.naturalWidth / this.#image.naturalHeight);
      this.#canvas.frame = [camera.width, camera.height];
      this.#canvas.changed();
    };
    this.#image.src = address("picture", {camera: this.name, width: PICTURE_WIDTH, boxes: "false", at: Date.now()});
  }

  hasPicture() {
    return this.#image.src !== "";
  }

  /** Those of the camera's lists that differ from the saved ones. */
  changes() {
    return Object.entries(listsOf(this.#canvas.shapes)).filter(([key, list]) => !isSame(list, this.saved[key]));
  }

  async #save() {
    this.#canvas.select(this.#canvas.selected);
    const changes = this.changes();
    const latest = await get(cameraPath(this.name));
    if (changes.some(([key]) => !isSame(latest[key], this.saved[key])) &&
        !confirm("These shapes were changed elsewhere meanwhile. Replace them with yours?")) return "";
    // An edit that is made while the camera restarts would be lost.
    for (const part of this.parts.slice(0, -1)) part.inert = true;
    try {
      this.load(await send("PUT", cameraPath(this.name), {...latest, ...Object.fromEntries(changes)}));
    } finally {
      for (const part of this.parts) part.inert = false;
    }
    return "Saved.";
  }

  #show() {
    const canvas = this.#canvas;
    const hasChanges = this.changes().length > 0;
    this.#discard.hidden = !hasChanges;
    if (hasChanges !== this.#hadChanges && !this.#message.busy) this.#message.say(hasChanges ? "Not saved yet." : NOTE);
    this.#hadChanges = hasChanges;
    this.#stage.classList.toggle("adding", canvas.isDrawing);
    update(this.#hint, hintFor(canvas));
    update(this.#tools, canvas.frame && (canvas.isDrawing ? this.#drawingTools() : this.#addingTools()));
    this.#showList();
    this.#showForm();
  }

  #addingTools() {
    const add = (kind) => {
      this.#canvas.begin(kind);
      this.#tools.firstChild.focus();
    };
    return [
      ...Object.keys(KINDS).map((kind) => button(`Add ${kind}`, () => add(kind), `.${kind}.swatched`)),
      button("New picture", () => this.takePicture(), ".aside"),
    ];
  }

  #drawingTools() {
    const canvas = this.#canvas;
    const finish = () => {
      canvas.finish();
      canvas.focus("point 0");
    };
    return [
      canvas.hasEnoughPoints() ? button("Done", finish, ".primary") : button("Place it for me", finish),
      button("Cancel", () => canvas.removeShape()),
    ];
  }

  #showList() {
    const canvas = this.#canvas;
    const hadFocus = this.#list.contains(document.activeElement);
    const item = (shape, index) => make(`button.${shape.kind}.swatched`,
      {type: "button", "aria-pressed": shape === canvas.selected, onclick: () => canvas.select(canvas.shapes[index])},
      named(nameOf(shape, canvas.shapes)), make("small", {}, shape.kind));
    update(this.#list, canvas.shapes.length ? canvas.shapes.map(item) : make("p.quiet", {}, "None yet."));
    if (hadFocus) this.#list.querySelector("[aria-pressed=true]")?.focus();
  }

  #showForm() {
    const canvas = this.#canvas;
    const shape = canvas.selected;
    if (shape !== this.#formShape) {
      this.#formShape = shape;
      const flip = () => {
        shape.keys.points.reverse();
        canvas.select(shape);
      };
      this.removePoint = button("Delete point", () => canvas.removePoint());
      replace(this.#form, shape && [
        make("div.actions", {},
          shape.kind === "line" && button("Flip direction", flip),
          this.removePoint,
          button(`Delete ${shape.kind}`, () => canvas.removeShape(), ".danger")),
        ...shapeFields(shape, () => canvas.changed()),
      ]);
    }
    if (shape) this.removePoint.disabled = !canvas.canRemovePoint();
  }
}

export async function showEditor(view) {
  const {name = ""} = view.query;
  const editor = new Editor(name);
  editor.load(await get(cameraPath(name)));
  view.hasUnsavedChanges = () => editor.changes().length > 0;
  replace(view.root, editor.parts);
  watchStatus(() => editor.hasPicture() || editor.takePicture(), view.signal);
}
