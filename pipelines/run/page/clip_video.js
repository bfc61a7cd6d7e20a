// Plays a clip: as it is stored if the browser can, and otherwise as the worker converts it.

import {address, request, sleep} from "./api.js";
import {make} from "./dom.js";

const GROWTH_CHECK_MS = 1500;

/** Gives a video that starts at `start` seconds. `message` tells of waits and errors. */
export function clipVideo({clip, start, message, signal}) {
  const video = make("video", {controls: true, playsInline: true, preload: "auto"});
  let [position, converts, hasFailed, loadedBytes] = [start, false, false, null];
  const source = () => address(converts ? `${clip}/h264` : clip);
  const storedBytes = () => request(address(clip), {method: "HEAD", signal})
    .then((response) => response.headers.get("Content-Length"), () => loadedBytes);

  const load = async () => {
    hasFailed = false;
    message.say(converts ? "Converting the clip for this browser, which can take a while…" : "");
    loadedBytes = await storedBytes();
    if (!signal.aborted) video.src = source();
  };

  /** Frees the source's connection, and drops the events that it has yet to send. */
  const unload = () => {
    video.removeAttribute("src");
    video.load();
  };

  const fail = async () => {
    if (signal.aborted) return;
    // Chromium counts its own jump to the start of a lone sound track as played.
    if (video.videoWidth && video.played.length) position = video.currentTime;
    if (!converts) {
      converts = true;
      unload();
      return load();
    }
    // A video element does not tell what the worker answered.
    const cause = await request(source(), {headers: {Range: "bytes=0-0"}, signal})
      .then(() => "this browser does not play H.264", (error) => error.message);
    message.say(`The clip cannot be played: ${cause}`, "bad");
    hasFailed = true;
  };

  /** A clip that is still being recorded goes on from where it ended. */
  const followGrowth = async () => {
    for (; !signal.aborted; await sleep(GROWTH_CHECK_MS)) {
      if (!(video.ended || hasFailed) || (await storedBytes()) === loadedBytes) continue;
      if (video.ended) position = video.currentTime;
      else if (hasFailed) converts = false;
      else continue;
      await load();
    }
  };

  video.onerror = fail;
  video.onloadedmetadata = () => {
    // A browser that lacks the picture's codec would play just the sound.
    if (video.videoWidth === 0 && !converts) return fail();
    message.say("");
    video.currentTime = position;
    // From the very end, playing would start again. Where it needs a tap, the controls are there.
    if (!(position >= video.duration)) video.play().catch(() => {});
  };
  signal.addEventListener("abort", unload);
  load().then(followGrowth);
  return video;
}
