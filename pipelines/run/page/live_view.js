// All cameras, the latest events, and the state of the site's outputs and devices.

import {Activity} from "./activity.js";
import {address, cameraPath, get, send, viewAddress} from "./api.js";
import {causes, glance, stateBadges, todayTable} from "./camera_facts.js";
import {arrange, badge, button, make, Message, named, replace, title, update} from "./dom.js";
import {pollPictures, Screen} from "./screen.js";
import {refreshStatus, status, watchStatus} from "./status.js";

class Card {
  #badges = make("div.badges");
  #facts = make("div");

  constructor(name) {
    const href = viewAddress("camera", {name});
    this.screen = new Screen(name);
    this.root = make("article.card", {"aria-label": name},
      make("a", {href, tabIndex: -1, "aria-hidden": true}, this.screen.root),
      make("div.text", {}, make("div.title", {}, make("h2", {}, make("a", {href}, name)), this.#badges), this.#facts));
  }

  show(camera, counts) {
    this.screen.follow(camera);
    update(this.#badges, stateBadges(camera));
    update(this.#facts, causes(camera), glance(camera), todayTable(camera, counts));
  }
}

function siteFacts() {
  const all = status.cameras.length;
  const up = status.cameras.filter((camera) => camera.streams[0].state === "up").length;
  const state = (name, works, more = "") => badge(`${name} ${works ? "up" : "down"}${more}`, works ? "good" : "bad");
  return [
    all > 0 && badge(`${up} of ${all} ${all === 1 ? "camera" : "cameras"} up`, up === all ? "good" : "bad"),
    ...Object.entries(status.devices).map(([name, works]) => state(name, works)),
    ...Object.entries(status.outputs).map(([uri, {connected, spooled, dropped}]) =>
      state(uri, connected, (spooled ? `, ${spooled} waiting` : "") + (dropped ? `, ${dropped} lost` : ""))),
    status.lost_recordings > 0 && badge(`${status.lost_recordings} recordings lost`, "bad"),
    badge(`${(status.recorded_bytes / 1e6).toFixed(1)} MB recorded`, "plain"),
    make("a", {href: address("metrics")}, "Metrics"),
  ];
}

const invitation = () =>
  make("div.panel.empty", {},
    make("h2", {}, "No cameras yet"),
    !status.read_only && [
      make("p.quiet", {}, "Have the camera's RTSP or HTTP address at hand. You can test it before you add it."),
      make("a.button.primary", {href: "#add"}, "Add your first camera"),
    ]);

/** The site file's cameras that were removed here. */
async function showRemoved(root) {
  const message = new Message();
  const restore = (name) => message.during("Restoring…", async () => {
    await send("DELETE", `${cameraPath(name)}/changes`);
    await Promise.all([refreshStatus(), showRemoved(root)]);
  });
  const {removed} = await get("api/v1/cameras").catch(() => ({removed: []}));
  replace(root, removed.length > 0 && make("section.panel", {"aria-label": "Removed cameras"},
    make("h2", {}, "Removed cameras"),
    make("p.quiet", {}, "These are in the site file, but were removed here."),
    removed.map((name) => make("div.title", {role: "group", "aria-label": name},
      named(name), !status.read_only && button("Restore", () => restore(name)))),
    message.root));
}

export function showLive({root, signal}) {
  const [actions, facts, notes, grid, removed] =
    ["div", "div.badges.site", "div", "div.cards", "div"].map((tag) => make(tag));
  let cards = new Map();
  const show = () => {
    const hasCameras = status.cameras.length > 0;
    cards = new Map(status.cameras.map(({name}) => [name, cards.get(name) ?? new Card(name)]));
    for (const camera of status.cameras) cards.get(camera.name).show(camera, activity.counts);
    arrange(grid, [...cards.values()].map((card) => card.root));
    update(actions, hasCameras && !status.read_only && make("a.button.primary", {href: "#add"}, "Add a camera"));
    update(facts, siteFacts());
    update(notes, status.read_only && make("p.message", {}, `Read-only: ${status.read_only}`), !hasCameras && invitation());
  };
  const activity = new Activity("", signal, show);
  replace(root, title("Live", actions), facts, make("div.columns", {}, make("div", {}, notes, grid, removed), activity.root));
  watchStatus(show, signal);
  pollPictures(() => [...cards.values()].map((card) => card.screen), signal);
  showRemoved(removed);
}
