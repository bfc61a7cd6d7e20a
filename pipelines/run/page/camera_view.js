// One camera, large and moving.

import {Activity} from "./activity.js";
import {viewAddress} from "./api.js";
import {causes, details, stateBadges, todayTable} from "./camera_facts.js";
import {make, replace, title, update} from "./dom.js";
import {playLive, Screen} from "./screen.js";
import {cameraStatus, status, watchStatus} from "./status.js";

export function showCamera({root, signal, query: {name = ""}}) {
  const screen = new Screen(name);
  const [state, counts, facts] = [make("div"), make("div"), make("div")];
  const show = () => {
    const camera = cameraStatus(name);
    update(state, camera ? [make("div.badges", {}, stateBadges(camera)), ...causes(camera)]
                         : make("p.cause", {}, "No camera of this name runs here."));
    update(counts, camera && todayTable(camera, activity.counts));
    update(facts, camera && details(camera));
  };
  const activity = new Activity(name, signal, show);
  const links = !status.read_only && [
    make("a.button.primary", {href: viewAddress("zones", {name})}, "Zones and lines"),
    make("a.button", {href: viewAddress("settings", {name})}, "Settings"),
  ];
  replace(root, title(name, links), make("div.columns", {},
    make("div", {},
      status.read_only && make("p.message", {}, `Read-only: ${status.read_only}`),
      make("article.card.opened", {"aria-label": name}, screen.root, make("div.text", {}, state, counts, facts))),
    activity.root));
  watchStatus(show, signal);
  playLive(screen, signal);
}
