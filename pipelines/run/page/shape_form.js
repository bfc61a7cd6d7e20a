// The settings of a zone or line. A key is touched only when the user edits its field.

import {field, make, select} from "./dom.js";

const ANCHORS = [["bottom", "Bottom (the feet)"], ["centre", "Centre"], ["top", "Top"], ["left", "Left"], ["right", "Right"]];

export function shapeFields({kind, keys}, onChange) {
  if (kind === "mask") return [make("p.quiet", {}, "An object whose centre is in a mask is ignored.")];
  /** `read` gives the key's value for a text, or undefined for its default. */
  const bound = (key, control, read) => {
    control.oninput = () => {
      const value = read(control.value.trim());
      if (value === undefined) delete keys[key];
      else keys[key] = value;
      onChange();
    };
    return control;
  };
  const number = (key, step) =>
    bound(key, make("input", {type: "number", min: 0, step, placeholder: "None", value: keys[key] ?? ""}),
      (text) => (text ? Number(text) : undefined));
  const name = bound("name", make("input", {value: keys.name, required: true, autocomplete: "off"}), (text) => text);
  const classes = bound("classes",
    make("input", {value: [keys.classes ?? []].flat().join(", "), placeholder: "All", autocapitalize: "off"}),
    (text) => (/[^,\s]/.test(text) ? text.split(",").map((label) => label.trim()).filter(Boolean) : undefined));
  const anchor = bound("anchor", select(ANCHORS, (keys.anchor ?? "bottom").toLowerCase().replace("center", "centre")),
    (text) => (text === "bottom" ? undefined : text));
  return [
    field("Name", name, "Counts are kept by name, so a new name starts from zero."),
    field("Classes", classes, "Such as: person, car"),
    field("Anchor", anchor, "The point of an object's box that counts."),
    kind === "zone" && make("div.pair", {},
      field("Dwell", number("dwell", "any"), "Seconds inside that raise an event."),
      field("Capacity", number("capacity", 1), "More than this many raise an event.")),
  ];
}
