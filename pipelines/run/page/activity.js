// The latest events and today's counts, of one camera or of all.

import {address, get, sleep, viewAddress} from "./api.js";
import {arrange, make, Message} from "./dom.js";
import {eventItem} from "./event_item.js";
import {today} from "./site_time.js";

const SHOWN = 8;
const STEP_MS = 500;
/** With no event, the day still changes and recordings come and go. */
const LONGEST_PAUSE_MS = 5000;

export class Activity {
  /** Today's rows of the API, or null while they are not known. */
  counts = null;
  #list = make("ul.events");
  #message = new Message();
  #items = new Map();
  #due = 0;

  constructor(camera, signal, onCounts) {
    this.root = make("section.panel", {"aria-label": "Latest events"},
      make("div.title", {}, make("h2", {}, "Latest events"), make("a", {href: viewAddress("search", {camera})}, "See all")),
      this.#message.root, this.#list);
    this.#listen(camera, signal);
    this.#run(camera, signal, onCounts);
  }

  /** The stream only says when to ask, so a busy site costs no more than a quiet one. */
  #listen(camera, signal) {
    let stream = null;
    const follow = () => {
      stream?.close();
      if (document.hidden || signal.aborted) return;  // other tabs need the connection
      stream = new EventSource(address("api/v1/events/stream", {camera}));
      stream.onopen = stream.onmessage = () => (this.#due = 0);
    };
    document.addEventListener("visibilitychange", follow, {signal});
    signal.addEventListener("abort", follow);
    follow();
  }

  async #run(camera, signal, onCounts) {
    for (; !signal.aborted; await sleep(STEP_MS)) {
      if (document.hidden || performance.now() < this.#due) continue;
      this.#due = performance.now() + LONGEST_PAUSE_MS;
      try {
        this.#show((await get("api/v1/events", {camera, limit: SHOWN})).events);
        this.counts = (await get("api/v1/counts", {camera, from: today(), step: "day"})).counts
          .filter((count) => count.time.startsWith(today()));
      } catch (error) {
        this.counts = null;
        this.#message.say(error.message, "bad");
      }
      onCounts();
    }
  }

  #show(events) {
    this.#items = new Map(events.map((event) => {
      const key = today() + JSON.stringify(event);
      return [key, this.#items.get(key) ?? eventItem(event)];
    }));
    arrange(this.#list, [...this.#items.values()]);
    this.#message.say(events.length ? "" : "None yet.");
  }
}
