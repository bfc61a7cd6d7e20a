// An event in a list, which opens its recordings.

import {address} from "./api.js";
import {badge, make, named} from "./dom.js";
import {headline, particulars} from "./event_text.js";
import {openPlayer} from "./player.js";
import {momentText} from "./site_time.js";

const THUMBNAIL_WIDTH = 320;
const OUTAGE_LOOKS = new Map([["camera-down", ".down"], ["camera-up", ".up"], ["main-stream-down", ".down"], ["main-stream-up", ".up"]]);

function thumbnail(event) {
  const image = event.snapshot && make("img", {alt: "", loading: "lazy", onerror: () => image.remove()});
  if (image) image.src = address(event.snapshot, {width: THUMBNAIL_WIDTH});
  return make("span.thumbnail", {}, image, event.clip && make("span.play", {role: "img", "aria-label": "Has a clip."}));
}

export function eventItem(event) {
  const kept = Object.assign(badge("kept", "plain"), {hidden: !event.kept});
  const look = `.event${OUTAGE_LOOKS.get(event.type) ?? ""}`;
  const parts = [
    thumbnail(event),
    make("span.words", {},
      make("strong", {}, headline(event)),
      make("span", {}, make("time", {dateTime: event.time}, momentText(event.time)), " · ", named(event.camera), " ", kept),
      make("small", {}, particulars(event))),
  ];
  const onclick = () => openPlayer(event, (isKept) => (kept.hidden = !isKept));
  return make("li", {},
    event.clip || event.snapshot ? make(`button${look}`, {type: "button", onclick}, parts) : make(`div${look}`, {}, parts));
}
