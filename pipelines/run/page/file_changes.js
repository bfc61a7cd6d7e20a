// What of a site file's camera was changed here, and the way back.

import {cameraPath, get, send} from "./api.js";
import {button, make, Message} from "./dom.js";

/** `onReset` gets the camera as the file has it. */
export function fileChanges(camera, onReset) {
  if (!camera.changed.length) return null;
  const message = new Message();
  const keys = camera.changed.join(", ");
  const reset = () => {
    if (!confirm(`Go back to the site file's ${keys}? What was set here is lost.`)) return;
    message.during("Going back…", async () => {
      await send("DELETE", `${cameraPath(camera.name)}/changes`);
      onReset(await get(cameraPath(camera.name)));
    });
  };
  return make("section.panel", {},
    make("h2", {}, "Changed here"),
    make("p", {}, "These outrank the site file: ", make("code", {}, keys)),
    button("Back to the file's", reset),
    message.root);
}
