// Builds elements. Strings become text nodes, so no name or label is ever read as markup.

const present = (children) => children.flat().filter((child) => child || child === 0);

/** `tag` may carry classes, as in "p.quiet". Children that are false, null or empty are left out. */
export function make(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  for (const [key, value] of Object.entries(properties)) {
    if (key === "role" || key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...present(children));
  return element;
}

export const replace = (parent, ...children) => parent.replaceChildren(...present(children));

/** As `replace`, but what has not changed is left alone, so that it can be selected and keeps the focus. */
export function update(parent, ...children) {
  const next = parent.cloneNode();
  replace(next, ...children);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

/** Makes `nodes` the children, without moving those that are there already and in order. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

/** A user's name among other words, whose order a right-to-left script would disturb. */
export const named = (name) => make("bdi", {}, name);
export const button = (text, onclick, look = "") => make(`button${look}`, {type: "button", onclick}, text);
export const badge = (text, look) => make(`span.badge.${look}`, {}, text);
export const title = (text, ...actions) =>
  make("div.title", {}, make("h1", {tabIndex: -1}, text), make("div.actions", {}, ...actions));

let lastId = 0;

/** A labelled control, perhaps with a hint under it and a button beside it. */
export function field(label, control, hint = "", beside = null) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return make("div.field", {},
    make("label", {htmlFor: control.id}, label),
    beside ? make("div.beside", {}, control, beside) : control,
    hint && make("small", {id: `${control.id}-hint`}, hint));
}

/** `choices` are pairs of a value and its text. */
export const select = (choices, value, properties = {}) =>
  make("select", {value, ...properties}, choices.map(([key, text]) => make("option", {value: key}, text)));

export const table = (heads, rows) =>
  make("table", {},
    make("thead", {}, make("tr", {}, heads.map((head) => make("th", {scope: "col"}, head)))),
    make("tbody", {}, rows.map(([first, ...rest]) =>
      make("tr", {}, make("th", {scope: "row"}, first), rest.map((cell) => make("td", {}, cell))))));

/** A line that tells how an action goes, also to screen readers. */
export class Message {
  root = make("p.message", {role: "status"});

  say(text, look = "") {
    this.root.className = `message ${look}`;
    this.root.textContent = text;
  }

  /** Runs `action` unless one is running, and shows `waiting` meanwhile, and then its result or error. */
  async during(waiting, action) {
    if (this.busy) return;
    this.busy = true;
    this.say(waiting);
    try {
      this.say((await action()) ?? "", "good");
    } catch (error) {
      this.say(error.message, "bad");
    } finally {
      this.busy = false;
    }
  }
}
