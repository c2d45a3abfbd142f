// The slide's label, which may name the patient: fetched on a click, and dropped when put away.
import { element, unpack } from "../shared/dom.js";

export class Label {
  #wanted = null; // The slide whose label was asked for.

  constructor(viewer, signal) {
    Object.assign(this, { viewer, button: viewer.$(".open-label"), panel: viewer.$(".label") });
    this.button.onclick = () => (this.panel.hidden ? this.#ask() : this.close());
    this.panel.querySelector(".close").onclick = () => this.close();
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.close(), { signal });
  }

  async update({ exists, picture, problem }) {
    const { url } = this.viewer.slide;
    this.button.hidden = !exists;
    if (url !== this.#wanted) return this.close();
    if (!picture && !problem) return;
    const content = picture ? await draw(picture) : element("p", { className: "notice" }, problem);
    if (url === this.#wanted) this.#show(content);
  }

  close() {
    this.#wanted = null;
    this.#show(null);
  }

  #ask() {
    this.viewer.finer.open(false); // They lie in the same corner.
    this.#wanted = this.viewer.slide.url;
    this.viewer.send("label", this.#wanted);
  }

  #show(content) {
    this.panel.lastElementChild.replaceChildren(content ?? "");
    this.panel.hidden = !content;
    this.button.ariaExpanded = Boolean(content);
    this.button.textContent = content ? "Hide label" : "Show label";
  }
}

// On a canvas it has no address, so it is in no cache or history.
async function draw(jpeg) {
  const bitmap = await createImageBitmap(new Blob([unpack(jpeg, Uint8Array)]));
  const { width, height } = bitmap;
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: "The slide's label" });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas;
}
