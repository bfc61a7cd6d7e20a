// Adds a camera, changes its addresses, or removes it.

import {AddressField} from "./address_field.js";
import {cameraPath, get, send, viewAddress} from "./api.js";
import {button, field, make, Message, replace, title} from "./dom.js";
import {fileChanges} from "./file_changes.js";
import {refreshStatus} from "./status.js";

const NEW_CAMERA = {uri: "", "detect-uri": null, "max-rate": 0, "tls-verify": true};

/** Gives the fields, and `changes()`: the keys that the user has set otherwise than `camera` has them. */
function streamFields(camera) {
  const verify = make("input", {type: "checkbox", checked: camera["tls-verify"]});
  const verifies = () => verify.checked;
  const rate = make("input", {type: "number", min: 0, max: 1000, step: "any", placeholder: "All", value: camera["max-rate"] || ""});
  const main = new AddressField({
    label: "Address", saved: camera.uri, required: !camera.name, verifies,
    hint: camera.name ? "Its login and any key in it are not shown. To change it, give the whole address."
                      : "Such as rtsp://user:password@192.168.1.20/main",
  });
  const sub = new AddressField({
    label: "Substream", saved: camera["detect-uri"], required: false, verifies,
    hint: "Optional. A smaller stream of the same view is analysed, and the main one only recorded, which saves much work.",
  });
  const values = () => ({
    uri: main.value || camera.uri, "detect-uri": sub.value || null, "max-rate": Number(rate.value), "tls-verify": verify.checked,
  });
  return {
    fields: [
      main.root, sub.root, field("Most frames a second to analyse", rate),
      make("label.check", {}, verify, "Refuse a TLS certificate that is not trusted"),
    ],
    changes: () => Object.fromEntries(Object.entries(values()).filter(([key, value]) => value !== camera[key])),
  };
}

function form(fields, verb, back, save) {
  const message = new Message();
  const onsubmit = (event) => {
    event.preventDefault();
    message.during("Saving…", save);
  };
  return make("form.panel", {onsubmit}, fields, message.root,
    make("div.actions", {}, make("button.primary", {}, verb), make("a.button", {href: back}, "Cancel")));
}

/** The API would put the new camera in the place of one that has its name. */
async function requireFree(name) {
  const {cameras, removed} = await get("api/v1/cameras");
  if (["", ".", ".."].includes(name)) throw new Error("Give the camera another name.");
  if (cameras.some((camera) => camera.name === name)) throw new Error("There is a camera of that name already.");
  if (removed.includes(name)) throw new Error("The site file has a camera of that name, which you can restore under Live.");
}

export function showNewCamera(view) {
  const input = make("input", {required: true, autocomplete: "off"});
  const {fields, changes} = streamFields(NEW_CAMERA);
  const add = async () => {
    const name = input.value.trim();
    await requireFree(name);
    await send("PUT", cameraPath(name), changes());
    await refreshStatus();
    view.go("camera", {name});
  };
  view.hasUnsavedChanges = () => input.value !== "" || Object.keys(changes()).length > 0;
  replace(view.root, make("div.narrow", {}, title("Add a camera"),
    form([field("Name", input, "It cannot be changed later."), ...fields], "Add the camera", "#live", add)));
}

function removal(view, name) {
  const message = new Message();
  const remove = () => confirm(`Remove the camera "${name}"?`) && message.during("Removing…", async () => {
    await send("DELETE", cameraPath(name));
    await refreshStatus();
    view.go("live");
  });
  return make("section.panel", {},
    make("h2", {}, "Remove"),
    make("p.quiet", {}, "Its history and recordings stay."),
    button("Remove the camera", remove, ".danger"),
    message.root);
}

export async function showSettings(view) {
  const {name = ""} = view.query;
  const show = (camera) => {
    const {fields, changes} = streamFields(camera);
    const save = async () => {
      await send("PUT", cameraPath(name), {...(await get(cameraPath(name))), ...changes()});
      await refreshStatus();
      view.go("camera", {name});
    };
    view.hasUnsavedChanges = () => Object.keys(changes()).length > 0;
    replace(view.root, make("div.narrow", {}, title(`Settings of ${name}`),
      form(fields, "Save", viewAddress("camera", {name}), save), fileChanges(camera, show), removal(view, name)));
  };
  show(await get(cameraPath(name)));
}
