// A job's progress bar. It runs the page again when the job ends, and every `data.every` ms if set.
import { element } from "./dom.js";

const POLL_MS = 200;

export default class Progress {
  constructor(root, send) {
    Object.assign(this, { root, send, text: element("span"), bar: element("i") });
    root.className = "progress";
    root.append(this.text, element("div", { className: "track", role: "progressbar" }, this.bar));
  }

  update(data) {
    Object.assign(this, { data, since: performance.now(), quietUntil: 0 });
    if (data.text) this.#show(data);
    this.polling ??= this.#poll();
  }

  #show({ text, fraction }) {
    this.text.textContent = text;
    this.bar.style.width = `${100 * fraction}%`;
  }

  async #poll() {
    while (this.root.isConnected) {
      const { url, every } = this.data;
      const state =
        url &&
        (await fetch(url)
          .then((response) => response.json())
          .catch(() => null));
      if (state?.active) this.#show(state);
      const due = state?.active === false || (every && performance.now() > this.since + every);
      if (due && performance.now() > this.quietUntil && this.root.isConnected && this.#mayRerun()) {
        this.quietUntil = performance.now() + 3000; // The run that this asks for is on its way.
        this.send("tick", performance.now());
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  // A rerun would close an open dialog or list, and cut short a run or a drag that is under way.
  #mayRerun() {
    const open = [...document.querySelectorAll("[data-testid=stDialog], [role=listbox]")];
    const idle = document.querySelector("[data-test-script-state=notRunning]");
    return idle && !document.querySelector(":active") && open.every((layer) => layer.contains(this.root));
  }
}
