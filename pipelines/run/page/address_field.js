// A camera's address, with a button that tries it.

import {send} from "./api.js";
import {button, field, make, Message, replace} from "./dom.js";

export class AddressField {
  #message = new Message();
  #picture = make("div.trial");

  /** `verifies()` tells whether a certificate must be valid. */
  constructor({label, hint, saved, required, verifies}) {
    this.input = make("input", {
      value: saved ?? "", required, inputMode: "url", autocomplete: "off", autocapitalize: "off", spellcheck: false,
      oninput: () => this.#clear(),
    });
    const test = button("Test", () => this.#test(saved, verifies()));
    test.ariaLabel = `Test the ${label.toLowerCase()}`;
    this.root = make("div", {}, field(label, this.input, hint, test), this.#message.root, this.#picture);
  }

  get value() {
    return this.input.value.trim();
  }

  #clear() {
    this.#message.say("");
    replace(this.#picture);
  }

  #test(saved, verifies) {
    return this.#message.during("Connecting, for up to 20 s…", async () => {
      const uri = this.value;
      replace(this.#picture);
      if (!uri) throw new Error("Give an address first.");
      if (uri.includes("***")) throw new Error("A part of the saved address is hidden. To test it, give the whole address.");
      const result = await send("POST", "api/v1/camera-test", {uri, "tls-verify": verifies});
      if (uri !== this.value) return "";
      if (!result.ok) throw new Error(result.error + (uri === saved ? " (A test does not use the saved login.)" : ""));
      replace(this.#picture, make("img", {src: result.picture, alt: "What the camera shows"}));
      return `It works: ${result.width} × ${result.height}`;
    });
  }
}
