// The choices above a search or a chart.

import {get} from "./api.js";
import {field, select} from "./dom.js";
import {status} from "./status.js";

/** What the history has had, and the cameras and zones that have had no event yet. */
export async function knownNames() {
  const names = await get("api/v1/names");
  names.cameras.push(...status.cameras.map((camera) => camera.name));
  names.zones.push(...status.cameras.flatMap((camera) => camera.zones.map((zone) => zone.name)));
  return names;
}

/** A choice of one of `values`, or of any. */
export function anyOf(label, name, values, chosen = "", text = (value) => value) {
  const choices = [...new Set([...values, chosen])].filter(Boolean).map((value) => [value, text(value)]);
  choices.sort((a, b) => a[1].localeCompare(b[1], undefined, {numeric: true}));
  return field(label, select([["", "Any"], ...choices], chosen, {name}));
}

/** Disabled controls are left out. */
export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** Gives a function that aborts the last request, and gives the signal for the next. */
export function oneAtATime(signal) {
  let last = null;
  signal.addEventListener("abort", () => last?.abort());
  return () => {
    last?.abort();
    return (last = new AbortController()).signal;
  };
}
