// Searches the history's events and tracks.

import {address, get} from "./api.js";
import {button, field, make, Message, replace, select, title} from "./dom.js";
import {eventItem} from "./event_item.js";
import {typeName} from "./event_text.js";
import {anyOf, knownNames, oneAtATime, valuesOf} from "./filters.js";
import {zoneName} from "./site_time.js";

const PAGE = 48;
const KINDS = [["events", "Events"], ["tracks", "Tracks"], ["outages", "Outages"]];
const OUTAGES = ["camera-down", "camera-up", "main-stream-down", "main-stream-up"];
/** The filters that mean nothing for a kind. */
const UNUSED = {events: [], tracks: ["zone", "type", "direction"], outages: ["zone", "type", "direction", "label"]};

function filterForm(names, query) {
  const time = (label, name) => make("div.wide", {}, field(label, make("input", {type: "datetime-local", name, value: query[name] ?? ""})));
  return make("form.panel.filters", {role: "search"},
    field("Show", select(KINDS, Object.hasOwn(UNUSED, query.show) ? query.show : "events", {name: "show"})),
    anyOf("Camera", "camera", names.cameras, query.camera),
    anyOf("Zone or line", "zone", names.zones, query.zone),
    anyOf("Class", "label", names.labels, query.label),
    anyOf("Type", "type", names.types.filter((type) => type !== "track"), query.type, typeName),
    anyOf("Direction", "direction", ["in", "out"], query.direction),
    time("From", "from"),
    time("To", "to"));
}

export async function showSearch(view) {
  const form = filterForm(await knownNames(), view.query);
  const list = make("ul.events.results", {"aria-label": "Results"});
  const message = new Message();
  const more = make("button.more", {type: "button", hidden: true}, "Show more");
  const csv = make("a.button", {download: ""}, "Export CSV");
  const nextSignal = oneAtATime(view.signal);

  const load = async (filter, after) => {
    const signal = nextSignal();
    message.say("Searching…");
    try {
      const {events, next} = await get("api/v1/events", {...filter, after, limit: PAGE}, signal);
      const items = events.map(eventItem);
      list.append(...items);
      if (after) items[0]?.querySelector("button")?.focus({preventScroll: true});
      Object.assign(more, {hidden: !next, onclick: () => load(filter, next)});
      const count = list.children.length;
      message.say(count ? `${next ? "The newest " : ""}${count} found. Times are in ${zoneName()}.` : "Nothing was found.");
    } catch (error) {
      if (!signal.aborted) message.say(error.message, "bad");
    }
  };

  const search = () => {
    for (const control of form.elements) control.disabled = UNUSED[form.elements.show.value].includes(control.name);
    const {show, ...filter} = valuesOf(form);
    if (show !== "events") filter.type = show === "tracks" ? "track" : OUTAGES;
    csv.href = address("api/v1/events.csv", filter);
    more.hidden = true;
    replace(list);
    if (form.checkValidity()) return load(filter, "");
    // The browser gives no value for half a time, so the search would quietly have no such limit.
    nextSignal();
    csv.removeAttribute("href");
    message.say("Give From and To both a date and a time of day, or leave them empty.", "bad");
  };

  form.onchange = form.onsubmit = (event) => {
    event.preventDefault();
    search();
    view.remember(valuesOf(form));
  };
  form.addEventListener("focusout", () => {
    if (form.checkValidity() !== csv.hasAttribute("href")) search();
  });
  replace(view.root, title("Search", button("Refresh", search), csv), form, message.root, list, more);
  search();
}
