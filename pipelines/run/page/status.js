// The worker's status, asked for every second while the page is in sight.

import {get, sleep} from "./api.js";
import {setSiteClock} from "./site_time.js";

const PATIENCE_MS = 15000;
const changes = new EventTarget();

/** The last answer. */
export let status = null;
/** Why the last question got none, or empty. */
export let silence = "";

/** Calls `listener` now and after each question, until `signal` aborts. */
export function watchStatus(listener, signal) {
  changes.addEventListener("change", () => listener(), {signal});
  if (!signal?.aborted) listener();
}

export const cameraStatus = (name) => status.cameras.find((camera) => camera.name === name);

export async function refreshStatus() {
  try {
    status = await get("status", {}, AbortSignal.timeout(PATIENCE_MS));
    silence = "";
    setSiteClock(status.time_zone, status.now);
  } catch (error) {
    silence = error.message;
  }
  changes.dispatchEvent(new Event("change"));
}

export async function pollStatus() {
  for (;;) {
    if (!document.hidden || !status) await refreshStatus();
    await sleep(1000);
  }
}
