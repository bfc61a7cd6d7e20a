// An event of the API, in words.

import {named} from "./dom.js";
import {durationText} from "./site_time.js";

const TYPES = new Map([
  ["line-cross", {name: "Line crossed", verb: "crossed"}],
  ["zone-enter", {name: "Zone entered", verb: "entered"}],
  ["zone-leave", {name: "Zone left", verb: "left"}],
  ["zone-dwell", {name: "Stayed in a zone", verb: "stayed in"}],
  ["zone-crowded", {name: "Zone crowded", verb: "crowded"}],
  ["transcript", {name: "Speech"}],
  ["camera-down", {name: "Camera down"}],
  ["camera-up", {name: "Camera up"}],
  ["main-stream-down", {name: "Main stream down"}],
  ["main-stream-up", {name: "Main stream up"}],
]);
const UNSEEN_ENDS = new Map([
  ["lost", "lost from sight"],
  ["gap", "at a gap in the video"],
  ["end", "at the stream's end"],
  ["label", "its class changed"],
]);

/** A sound's type is its label. */
export const typeName = (type) => TYPES.get(type)?.name ?? type;

export function headline(event) {
  const verb = TYPES.get(event.type)?.verb;
  if (verb) return [named(event.label || "An object"), ` ${verb} `, named(event.zone), event.direction && `, ${event.direction}`];
  return event.type === "track" ? [named(event.label || "Object"), ` ${event.track}`] : [typeName(event.type)];
}

export function particulars(event) {
  const lead = ["camera-up", "main-stream-up"].includes(event.type) ? "after" : "for";
  return [
    event.text,
    event.seconds !== undefined && `${lead} ${durationText(event.seconds)}`,
    event.count && `${event.count} inside`,
    UNSEEN_ENDS.get(event.reason) ?? event.reason,
    event.zones?.length && `at ${event.zones.join(", ")}`,
    ...Object.entries(event.attributes ?? {}).map(([name, value]) => `${name}: ${value}`),
    event.track && event.type !== "track" && `track ${event.track}`,
  ].filter(Boolean).join(" · ");
}
