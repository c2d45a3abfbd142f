// A slide on which some patches are lit, and on which a region can be drawn.
import { element } from "../shared/dom.js";
import { outline, traceDrags } from "../shared/marks.js";
import { Pane } from "../shared/pane.js";
import { PatchMap } from "../shared/patch-map.js";

// Lit patches show as they are, and the rest are dimmed.
const SHADES = [
  [27, 39, 51, 170],
  [0, 0, 0, 0],
];

export class LitSlide {
  // `onRegion(patches)` is told which patches a drawn region holds.
  constructor(root, onRegion) {
    this.drawing = true;
    this.path = null;
    this.pane = new Pane(root, (context, pane) => this.path && outline(context, pane, this.path));
    this.message = root.appendChild(element("p", { className: "small absent" }));
    traceDrags(
      this.pane,
      () => this.drawing && this.map,
      (path, finished) => {
        this.path = finished ? null : path;
        if (finished) onRegion(this.map.within(path));
        else this.pane.draw();
      },
    );
  }

  // `patches` are those to light; null dims none.
  async show(url, patches) {
    this.patches = patches;
    if (url !== this.url) await this.#open(url);
    if (url !== this.url || !this.map) return;
    const levels = new Uint8Array(this.map.count).fill(this.patches ? 0 : 1);
    this.patches?.forEach((patch) => (levels[patch] = 1));
    const picture = this.map.paint({ colours: SHADES, levels }, () => true, false);
    this.pane.overlay = { map: this.map, picture, opacity: 1, smooth: false };
    this.pane.draw();
  }

  async #open(url) {
    Object.assign(this, { url, map: null });
    const response = url && (await fetch(`${url}/map`));
    const payload = response?.status === 200 && (await response.json());
    if (url !== this.url) return;
    this.message.textContent = payload ? "" : "This slide is known only by its features.";
    if (!payload) return;
    await this.pane.open({ ...payload.slide, url });
    this.map = PatchMap.from(payload);
  }
}
