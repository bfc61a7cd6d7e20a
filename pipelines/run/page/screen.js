// A camera's picture. A browser has six connections to a host, so a grid asks for single pictures, two at a
// time, and only an opened camera gets a stream.

import {address, sleep} from "./api.js";
import {make} from "./dom.js";
import {cameraStatus, silence, watchStatus} from "./status.js";

const WIDEST = 1920;
const PICTURES_AT_ONCE = 2;
const PAUSE_MS = 400;

export const videoOf = (camera) => camera?.streams.find((stream) => stream.media === "video");

/** The pixels across that an element is worth. */
export const widthFor = (element) =>
  Math.min(Math.max(Math.ceil(element.clientWidth * Math.min(devicePixelRatio, 2)), 320), WIDEST);

export class Screen {
  constructor(name) {
    this.name = name;
    this.image = make("img", {alt: `The picture of ${name}`, hidden: true});
    this.image.addEventListener("load", () => (this.image.hidden = false));
    this.image.addEventListener("error", () => (this.image.hidden = true));
    this.root = make("div.screen", {}, make("span", {}, "No picture"), this.image);
  }

  /** Takes the camera's status. A picture that is not live is greyed. */
  follow(camera) {
    this.frame = camera?.width > 0 ? videoOf(camera)?.results : 0;
    this.root.classList.toggle("stale", Boolean(silence) || videoOf(camera)?.state !== "up");
  }

  /** A picture costs the worker some milliseconds, so only a new one that is in sight is asked for. */
  wantsPicture() {
    if (!this.frame || this.frame === this.shown || this.loading || document.hidden) return false;
    const {top, bottom} = this.root.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  async loadPicture() {
    this.loading = true;
    this.shown = this.frame;
    this.image.src = address("picture", {camera: this.name, width: widthFor(this.root), at: Date.now()});
    await this.image.decode().catch(() => (this.shown = 0));
    this.loading = false;
  }
}

/** Keeps the pictures of `screens()` fresh. */
export async function pollPictures(screens, signal) {
  while (!signal.aborted) {
    const waiting = screens().values();
    await Promise.all(Array.from({length: PICTURES_AT_ONCE}, async () => {
      for (const screen of waiting) if (!signal.aborted && screen.wantsPicture()) await screen.loadPicture();
    }));
    await sleep(PAUSE_MS);
  }
}

/** Plays motion JPEG while the page is in sight and the camera has a picture. */
export function playLive(screen, signal) {
  const stop = () => {
    screen.image.removeAttribute("src");
    screen.image.hidden = true;
  };
  const follow = () => {
    screen.follow(cameraStatus(screen.name));
    if (document.hidden || silence || !screen.frame) stop();
    else if (!screen.image.src) screen.image.src = address("live", {camera: screen.name, width: widthFor(screen.root), at: Date.now()});
  };
  screen.image.addEventListener("error", stop);
  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", follow, {signal});
  watchStatus(follow, signal);
}
