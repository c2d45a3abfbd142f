// The viewer's drawing tools and their bar. They make new regions, or change the chosen one.
import { outline, traceDrags } from "../shared/marks.js";
import { readerName } from "../shared/reader.js";
import { classPicker } from "./class-picker.js";
import { drawHandles, gap, handleAt, handlesOf, moved } from "./corners.js";
import { drawRegions } from "./outlines.js";
import { regions } from "./store.js";

const HINTS = {
  freehand: "Drag around a region. Shift-drag or two fingers move the slide",
  polygon: "Click each corner, and then the first again",
  patches: "Click a patch to add it, or to take it away",
  pattern: "Click a patch to mark all the patches of its colour",
  corners: "Drag a corner, or the middle of a side",
};
const CLOSING = 10; // Screen pixels from a polygon's first or last corner.
const BAR = await (await fetch(new URL("drawing.html", import.meta.url))).text();

export class Drawing {
  #tool = "freehand";
  #name = ""; // The class of new regions.
  #edit = null; // "corners", "plus" or "minus", while the chosen region is being changed.
  #sketch = [];
  #pointer = null; // Where a polygon's next corner would be.
  #dragged = null;
  #growing = {}; // Holds the `number` of the region that clicked patches join.

  constructor(viewer, signal) {
    Object.assign(this, { viewer, bar: viewer.$(".drawing-bar") });
    this.bar.innerHTML = BAR;
    this.$ = (selector) => this.bar.querySelector(selector);
    this.picker = classPicker("Class of new regions", (name) => this.#useClass(name));
    this.$(".edits").before(this.picker);
    this.bar.onclick = ({ target: { dataset, className } }) => {
      if (dataset.tool) this.#change(() => (this.#tool = dataset.tool));
      if (dataset.edit) this.#change(() => (this.#edit = dataset.edit));
      if (className === "finish") this.#change(() => {});
      if (className === "done") this.close();
    };
    // A polygon that is left unfinished is closed, and not lost.
    regions.addEventListener("leave", () => (this.finish(), (this.#growing = {})), { signal });
    addEventListener("pagehide", () => this.finish(), { signal });
    signal.onabort = () => this.finish();
  }

  // What a click or a drag on the slide does, or null.
  get tool() {
    if (this.viewer.state.tool !== "region") return null;
    if (this.#edit === "corners") return "corners";
    return this.#isUsable(this.#tool) ? this.#tool : "freehand";
  }

  async open(tool = this.#tool, edit = null) {
    if (!(await readerName())) return;
    this.viewer.state.tool = "region";
    regions.hidden = false;
    this.#change(() => ([this.#tool, this.#edit] = [tool, edit]));
  }

  toggle(tool) {
    if (this.tool && (!tool || tool === this.tool)) return this.close();
    return this.open(tool, this.tool && this.tool !== "corners" ? this.#edit : null);
  }

  editOutline() {
    return this.open("freehand", "corners");
  }

  close() {
    this.finish();
    this.viewer.set({ tool: null });
  }

  // Each of these says whether it had a polygon to act on.
  dropCorner() {
    return this.#sketch.length > 0 && (this.#sketch.pop(), this.viewer.set({}), true);
  }

  cancel() {
    return this.#sketch.length > 0 && ((this.#sketch = []), this.viewer.set({}), true);
  }

  finish() {
    const rings = [[this.#sketch]];
    this.#sketch = [];
    if (rings[0][0].length < 3) return;
    if (!this.#edit) return regions.draw(this.#name, rings);
    regions.change({ action: this.#edit, number: regions.chosen?.number, rings });
  }

  nextClass(by) {
    const names = regions.classes.map(({ name }) => name);
    this.#useClass(names.at((names.indexOf(this.#name) + by) % names.length));
  }

  attach(pane) {
    let handle;
    const grabs = (position) => {
      const rings = this.tool === "corners" && regions.chosen?.rings;
      handle = rings && handleAt(handlesOf(pane, rings), position);
      return handle || this.tool === "freehand";
    };
    traceDrags(pane, grabs, (path, finished) => {
      if (handle) this.#moveCorner(handle, path, finished);
      else this.#sketch = path;
      if (finished) this.finish();
      this.viewer.shown.forEach((each) => each.draw());
    });
    pane.root.addEventListener("pointermove", (event) => {
      if (this.tool !== "polygon" || !this.#sketch.length) return;
      this.#pointer = event.pointerType === "touch" ? null : pane.corner(pane.positionOf(event));
      pane.draw();
    });
    pane.osd.addHandler("canvas-double-click", (event) => {
      event.preventDefaultAction = Boolean(this.tool);
    });
  }

  click(pane, position) {
    const { map, state } = this.viewer;
    const at = pane.toSlide(position);
    if (this.tool === "polygon") this.#addCorner(pane, position);
    if (this.tool === "patches") this.#togglePatch([[map.square(at)]]);
    if (this.tool === "pattern" && map.at(at) >= 0) {
      const layer = map.layer("prototypes");
      const level = layer.levels[map.at(at)];
      const isShown = (i) => layer.levels[i] === level && map.strength(layer, i) >= state.threshold;
      const patches = [...layer.levels.keys()].filter(isShown);
      regions.change({ action: "add", name: this.#name, patches }, map.url);
    }
  }

  decorate(context, pane) {
    drawRegions(context, pane, this.#dragged);
    const rings = this.tool === "corners" && (this.#dragged ?? regions.chosen)?.rings;
    if (rings) drawHandles(context, handlesOf(pane, rings));
    if (!this.#sketch.length) return;
    const isPolygon = this.tool === "polygon";
    const band = isPolygon && this.#pointer ? [this.#pointer] : [];
    outline(context, pane, [...this.#sketch, ...band], false);
    const corners = isPolygon ? this.#sketch : [];
    drawHandles(
      context,
      corners.map(([x, y]) => pane.toScreen({ x, y })),
    );
  }

  render() {
    const { $, viewer } = this;
    this.#renderMessage();
    if (this.#edit && !regions.chosen && this.tool) viewer.state.tool = null;
    if (!this.tool) this.finish();
    this.bar.hidden = !this.tool;
    const isClicked = ["polygon", "patches", "pattern"].includes(this.tool);
    viewer.$(".panes").classList.toggle("placing", isClicked);
    if (!this.tool) return;
    for (const button of this.bar.querySelectorAll(".group button")) {
      const { tool, edit } = button.dataset;
      button.ariaPressed = tool ? tool === this.tool : edit === this.#edit;
      button.disabled = Boolean(tool) && (this.tool === "corners" || !this.#isUsable(tool));
    }
    $(".how").textContent = HINTS[this.tool];
    $(".edits").hidden = !this.#edit;
    $("[data-tool=pattern]").hidden = this.picker.hidden = Boolean(this.#edit);
    $(".finish").hidden = this.tool !== "polygon";
    $(".finish").disabled = this.#sketch.length < 3;
    $("[data-do=undo]").disabled = !regions.canUndo && !this.#sketch.length;
    this.picker.show(this.#name);
  }

  #isUsable(tool) {
    const { map } = this.viewer;
    if (tool === "pattern") return map?.final && map.prototypes.length > 0;
    return tool !== "patches" || Boolean(map);
  }

  #renderMessage() {
    const [toast, { message }] = [this.viewer.$(".toast"), regions];
    toast.hidden = !message;
    toast.classList.toggle("error", Boolean(message?.isProblem));
    toast.querySelector("span").textContent = message?.text ?? "";
    toast.querySelector("[data-do=undo]").hidden = message?.isProblem;
  }

  #change(apply) {
    this.finish();
    apply();
    this.#growing = {};
    const isPattern = this.tool === "pattern";
    const layers = this.viewer.state.layers.with(0, "prototypes");
    this.viewer.set(isPattern ? { layers, overlay: true } : {});
    this.viewer.leader.osd.canvas.focus({ preventScroll: true }); // For the arrows, Space and Enter.
  }

  #useClass(name) {
    [this.#name, this.#growing] = [name, {}];
    this.viewer.set({});
  }

  #addCorner(pane, position) {
    const ends = [this.#sketch[0], this.#sketch.at(-1)].filter(Boolean);
    const isOnEnd = ends.some(([x, y]) => gap(pane.toScreen({ x, y }), position) < CLOSING);
    if (!isOnEnd) this.#sketch.push(pane.corner(position));
    else if (this.#sketch.length > 2) this.finish();
    this.#pointer = null;
    this.viewer.set({});
  }

  #togglePatch(rings) {
    if (this.#edit)
      return regions.change({ action: this.#edit, number: regions.chosen.number, rings });
    const [growing, name] = [this.#growing, this.#name];
    // Decided only when its turn comes, since the first click may not have been answered yet.
    const change = (list) =>
      list.some(({ number }) => number === growing.number)
        ? { action: "toggle", number: growing.number, rings }
        : { action: "add", name, rings };
    regions.change(change).then((answer) => (growing.number = answer?.numbers[0]));
  }

  async #moveCorner(handle, path, finished) {
    const { number, rings } = regions.chosen;
    const dragged = (this.#dragged = { number, rings: moved(rings, handle, path.at(-1)) });
    if (!finished) return;
    if (path.length > 1) await regions.change({ action: "edit", ...dragged });
    if (this.#dragged === dragged) this.#dragged = null;
    this.viewer.set({});
  }
}
