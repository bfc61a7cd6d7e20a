// A chart for each zone and line, by hour or by day.

import {address, get} from "./api.js";
import {chart} from "./chart.js";
import {button, field, make, Message, named, replace, select, table, title} from "./dom.js";
import {anyOf, knownNames, oneAtATime, valuesOf} from "./filters.js";
import {periodKey, periodsOf} from "./periods.js";
import {addDays, daysBetween, today, zoneName} from "./site_time.js";
import {status} from "./status.js";

const MOST_DAYS = {hour: 31, day: 1100};
/** The days from today to a span's first and last, and its step. */
const SPANS = {Today: [0, 0, "hour"], Yesterday: [-1, -1, "hour"], "7 days": [-6, 0, "day"], "30 days": [-29, 0, "day"]};

const sum = (counts, key) => counts.reduce((total, count) => total + count[key], 0);
const totals = (counts) => ["in", "out"].map((key) => sum(counts, key).toLocaleString());

function grouped(counts, keyOf) {
  const groups = new Map();
  for (const count of counts) {
    const key = keyOf(count);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(count);
  }
  return groups;
}

const inOrder = (groups) => [...groups].sort(([a], [b]) => a.localeCompare(b, undefined, {numeric: true}));

/** The counts by camera and zone, with the chosen zones that have counted nothing. */
function countersOf(counts, filter) {
  const counters = grouped(counts, (count) => JSON.stringify([count.camera, count.zone]));
  const chosen = (list, name) => list.filter((item) => !name || item.name === name);
  for (const camera of chosen(status.cameras, filter.camera)) {
    for (const zone of chosen(camera.zones, filter.zone)) {
      const key = JSON.stringify([camera.name, zone.name]);
      if (!counters.has(key)) counters.set(key, []);
    }
  }
  return inOrder(counters);
}

/** Of one camera's zone or line. */
function counterPanel([camera, zone], counts, periods, step) {
  const byPeriod = grouped(counts, (count) => periodKey(count.time, step));
  const bars = periods.map((period) => {
    const own = byPeriod.get(period.key) ?? [];
    return {...period, in: sum(own, "in"), out: sum(own, "out")};
  });
  const [entries, exits] = totals(counts);
  const byClass = inOrder(grouped(counts, (count) => count.label));
  return make("section.panel.counter", {"aria-label": `${zone}, ${camera}`},
    make("div.title", {},
      make("h2", {}, named(zone), " ", make("small", {}, named(camera))),
      make("p.totals", {},
        make("span.in.swatched", {}, make("strong", {}, entries), " in"), " ",
        make("span.out.swatched", {}, make("strong", {}, exits), " out"))),
    chart(bars),
    byClass.length > 0 && table(["Class", "In", "Out"], byClass.map(([label, own]) => [label || "No class", ...totals(own)])));
}

function requireSpan({first, last, step}) {
  const days = daysBetween(first, last) + 1;
  if (!(days >= 1)) throw new Error("Choose a first day, and a last day that is not before it.");
  if (days > MOST_DAYS[step]) throw new Error(`A chart by ${step} covers up to ${MOST_DAYS[step]} days.`);
}

function filterForm(names, query) {
  const day = (label, name) => field(label, make("input", {type: "date", name, max: "9999-12-30", value: query[name] ?? today()}));
  return make("form.panel.filters", {},
    anyOf("Camera", "camera", names.cameras, query.camera),
    anyOf("Zone or line", "zone", names.zones, query.zone),
    anyOf("Class", "label", names.labels, query.label),
    field("By", select([["hour", "Hour"], ["day", "Day"]], query.step === "day" ? "day" : "hour", {name: "step"})),
    day("First day", "first"),
    day("Last day", "last"));
}

export async function showCounts(view) {
  const form = filterForm(await knownNames(), view.query);
  const panels = make("div.counters");
  const message = new Message();
  const csv = make("a.button", {download: ""}, "Export CSV");
  const nextSignal = oneAtATime(view.signal);

  const load = async () => {
    const signal = nextSignal();
    const values = valuesOf(form);
    const {first, last, ...filter} = values;
    replace(panels);
    csv.removeAttribute("href");
    message.say("Counting…");
    try {
      const query = daysBetween(first, last) >= 0 && {...filter, from: first, to: addDays(last, 1)};
      if (query) csv.href = address("api/v1/counts.csv", query);
      requireSpan(values);
      const {counts} = await get("api/v1/counts", query, signal);
      const periods = periodsOf(values, counts);
      const counters = countersOf(counts, filter);
      replace(panels, counters.map(([key, own]) => counterPanel(JSON.parse(key), own, periods, filter.step)));
      const [entries, exits] = totals(counts);
      message.say(counters.length ? `In all, ${entries} in and ${exits} out. Times are in ${zoneName()}.`
                                  : "Nothing was counted then. Counts come from a camera's zones and lines.");
    } catch (error) {
      if (!signal.aborted) message.say(error.message, "bad");
    }
  };

  const choose = (event) => {
    event?.preventDefault();
    view.remember(valuesOf(form));
    load();
  };
  const spans = Object.entries(SPANS).map(([name, [first, last, step]]) => button(name, () => {
    const values = {first: addDays(today(), first), last: addDays(today(), last), step};
    for (const [key, value] of Object.entries(values)) form.elements[key].value = value;
    choose();
  }));
  form.onchange = form.onsubmit = choose;
  form.append(make("div.actions.spans", {}, spans));
  replace(view.root, title("Counts", button("Refresh", load), csv), form, message.root, panels);
  load();
}
