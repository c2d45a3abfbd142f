// A button that fetches a file, shows that it is busy meanwhile, and says so if that fails.
import { element, saveFile } from "./dom.js";

export default class Download {
  constructor(root) {
    this.button = element("button", { className: "button", onclick: () => this.#fetch() });
    this.problem = element("p", { className: "notice error", role: "alert", hidden: true });
    root.className = "download";
    root.append(this.button, this.problem);
  }

  update({ title, url, name, obstacle }) {
    Object.assign(this, { url, name });
    Object.assign(this.button, { title: obstacle, disabled: Boolean(obstacle) });
    // Replacing the text in the middle of a click would lose that click.
    if (this.button.textContent !== title) this.button.textContent = title;
  }

  async #fetch() {
    const { button, url, name } = this;
    if (button.ariaBusy === "true") return;
    button.ariaBusy = this.problem.hidden = true;
    const response = await fetch(url).catch(() => null);
    const file = response?.ok && (await response.blob().catch(() => null));
    button.ariaBusy = false;
    if (file) return saveFile(file, name);
    const answer = await response?.json().catch(() => null);
    this.problem.textContent = answer?.problem ?? "The app could not make this file. Try again.";
    this.problem.hidden = false;
  }
}
