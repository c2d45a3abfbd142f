// A slide on which some patches are lit, and on which a region can be drawn.
import { element } from "../shared/dom.js";
import { outline, traceDrags } from "../shared/marks.js";
import { Pane } from "../shared/pane.js";
import { PatchMap } from "../shared/patch-map.js";

const SHADE = "rgb(27 39 51 / 0.67)";
const STENCIL = [[0, 0, 0, 255]];

export class LitSlide {
  // `onRegion(patches)` is told which patches a drawn region holds.
  constructor(root, onRegion) {
    this.drawing = true;
    this.path = null;
    this.pane = new Pane(root, (context, pane) => this.#decorate(context, pane));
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
    const [lit, levels] = [new Set(this.patches), new Uint8Array(this.map.count)];
    const picture = this.map.paint({ colours: STENCIL, levels }, (i) => lit.has(i), false);
    this.pane.overlay = this.patches ? { map: this.map, picture, opacity: 1, smooth: false } : null;
    this.pane.draw();
  }

  // The map is a stencil of the lit patches. All else is dimmed, whether it was analysed or not.
  #decorate(context, pane) {
    if (pane.overlay) {
      Object.assign(context, { globalCompositeOperation: "source-out", fillStyle: SHADE });
      context.fillRect(0, 0, pane.root.clientWidth, pane.root.clientHeight);
      context.globalCompositeOperation = "source-over";
    }
    if (this.path) outline(context, pane, this.path);
  }

  async #open(url) {
    Object.assign(this, { url, map: null });
    const response = url && (await fetch(`${url}/map`));
    const payload = response?.status === 200 && (await response.json());
    if (url !== this.url) return;
    this.message.textContent = payload ? "" : "This slide has a feature file, but no image.";
    if (!payload) return;
    await this.pane.open({ ...payload.slide, url });
    this.map = PatchMap.from(payload);
  }
}
