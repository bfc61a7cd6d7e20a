// A dialog with an event's clip or snapshot, to watch, download and keep.

import {address, get, send} from "./api.js";
import {clipVideo} from "./clip_video.js";
import {button, make, Message, named} from "./dom.js";
import {headline, particulars} from "./event_text.js";
import {momentText} from "./site_time.js";
import {status} from "./status.js";

/** The seconds that are shown before the event. */
const LEAD = 2;

/** A shard's cameras are read-only too, but its recordings can be kept. */
const canKeep = () => status.can_keep;

/** The event as it is now: its recordings may have come, gone or been kept since it was listed. */
async function latest(event) {
  const to = new Date(Date.parse(event.time) + 1).toISOString();
  const {events} = await get("api/v1/events", {camera: event.camera, type: event.type, from: event.time, to, limit: 1000});
  return events.find(({id}) => id === event.id) ?? event;
}

function keepToggle(event, message, onKept) {
  const box = make("input", {type: "checkbox", checked: Boolean(event.kept)});
  box.onclick = () => !message.busy;
  box.onchange = () => message.during("", async () => {
    const keeps = box.checked;
    try {
      for (const path of [event.clip, event.snapshot].filter(Boolean)) await send(keeps ? "PUT" : "DELETE", `${path}/keep`);
    } catch (error) {
      box.checked = Boolean((await latest(event).catch(() => ({kept: !keeps}))).kept);
      throw error;
    } finally {
      onKept(box.checked);
    }
    return keeps ? "It is kept when older recordings are deleted." : "It will be deleted in its turn.";
  });
  return make("label.check", {}, box, "Keep");
}

const download = (path, text) =>
  path && make("a.button", {href: address(path), download: decodeURIComponent(path.split("/").pop())}, text);

/** `onKept` is told whether the event's recordings are marked to keep. */
export async function openPlayer(listed, onKept) {
  const closed = new AbortController();
  const [playing, keeping] = [new Message(), new Message()];
  const dialog = make("dialog", {"aria-labelledby": "player-title"},
    make("div.title", {}, make("h2", {id: "player-title"}, headline(listed)), button("Close", () => dialog.close())),
    make("p.quiet", {}, momentText(listed.time), " · ", named(listed.camera), particulars(listed) && ` · ${particulars(listed)}`));
  dialog.onclose = () => {
    closed.abort();
    dialog.remove();
  };
  addEventListener("hashchange", () => dialog.close(), {signal: closed.signal});
  document.body.append(dialog);
  dialog.showModal();

  const event = await latest(listed).catch(() => listed);
  const {clip, snapshot} = event;
  if (closed.signal.aborted) return;
  onKept(Boolean(event.kept));
  if (!clip && !snapshot) return dialog.append(make("p.message", {}, "Its recordings have been deleted."));
  const start = Math.max((event.clip_offset ?? 0) - LEAD, 0);
  dialog.append(
    clip ? clipVideo({clip, start, message: playing, signal: closed.signal})
         : make("img", {src: address(snapshot), alt: "The event's snapshot"}),
    playing.root,
    make("div.actions", {},
      download(clip, "Download clip"), download(snapshot, "Download snapshot"),
      canKeep() && keepToggle(event, keeping, onKept)),
    keeping.root);
}
