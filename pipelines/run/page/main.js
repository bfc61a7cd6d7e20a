// Shows the view that the address names after its #, and the site's problems above it.

import {viewAddress} from "./api.js";
import {showCamera} from "./camera_view.js";
import {showCounts} from "./counts_view.js";
import {make, replace, title, update} from "./dom.js";
import {showEditor} from "./editor_view.js";
import {showLive} from "./live_view.js";
import {showSearch} from "./search_view.js";
import {showNewCamera, showSettings} from "./settings_view.js";
import {zoneName} from "./site_time.js";
import {pollStatus, silence, status, watchStatus} from "./status.js";

const VIEWS = new Map([
  ["live", {show: showLive}],
  ["camera", {show: showCamera}],
  ["zones", {show: showEditor, edits: true}],
  ["settings", {show: showSettings, edits: true}],
  ["add", {show: showNewCamera, edits: true}],
  ["search", {show: showSearch, section: "#search"}],
  ["counts", {show: showCounts, section: "#counts"}],
]);

/** What a view's function is given. */
class View {
  root = make("div");
  hash = location.hash;
  #left = new AbortController();
  /** It aborts when the view is left. */
  signal = this.#left.signal;
  /** A view that edits sets this. */
  hasUnsavedChanges = () => false;

  constructor() {
    const [name, ...query] = this.hash.slice(1).split("?");
    this.name = VIEWS.has(name) ? name : "live";
    this.query = Object.fromEntries(new URLSearchParams(query.join("?")));
  }

  /** Puts the view's choices in the address, for a reload or a bookmark. */
  remember(query) {
    location.replace(viewAddress(this.name, query));
    this.hash = location.hash;
  }

  /** Goes to another view, with no question about changes. */
  go(name, query) {
    this.hasUnsavedChanges = () => false;
    if (!this.signal.aborted) location.hash = viewAddress(name, query);
  }

  leave() {
    this.#left.abort();
  }
}

let current = null;

async function navigate() {
  if (!status || current?.hash === location.hash) return;
  if (current?.hasUnsavedChanges() && !confirm("Leave without saving your changes?")) {
    location.replace(current.hash);
    return;
  }
  const isFirst = !current;
  current?.leave();
  const view = (current = new View());
  const {show, edits, section = "#live"} = VIEWS.get(view.name);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === section ? "page" : null;
  replace(document.querySelector("main"), view.root);
  scrollTo(0, 0);
  try {
    if (edits && status.read_only) throw new Error(`Nothing can be changed here: ${status.read_only}`);
    await show(view);
  } catch (error) {
    replace(view.root, title("This cannot be shown"), make("p.message.bad", {}, error.message));
  }
  if (view !== current) return;
  const heading = view.root.querySelector("h1");
  document.title = `${heading.textContent} · Sluice`;
  if (!isFirst) heading.focus({preventScroll: true});
}

function showProblems() {
  const problems = [
    silence && `This page is out of date. ${silence}`,
    status?.reload_error && `The changed site file was refused: ${status.reload_error}`,
    status?.history_error && `The history has a problem: ${status.history_error}`,
  ];
  update(document.getElementById("problems"), problems.map((text) => text && make("p.message.bad", {}, text)));
  if (status) update(document.getElementById("clock"), `${status.now.slice(11, 16)} ${zoneName()}`);
}

addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => {
  if (current?.hasUnsavedChanges()) event.preventDefault();
});
watchStatus(() => {
  showProblems();
  if (!current) navigate();
});
pollStatus();
