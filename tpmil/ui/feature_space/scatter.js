// One UMAP plot. A point is known by its row, which is the same in every plot of a page.
import { element, loadScript, unpack } from "../shared/dom.js";

await loadScript("../plotly/plotly.min.js");
const { Plotly } = window;

const TYPES = {
  f4: Float32Array,
  f8: Float64Array,
  i4: Int32Array,
  i2: Int16Array,
  i1: Int8Array,
  u1: Uint8Array,
};
const CONFIG = { displayModeBar: false, scrollZoom: true, responsive: true, doubleClick: "reset" };
const TILE_PIXELS = 40;
const PATCHES = 1; // The trace after the reference patches.
const FEW_POINTS = 1000;

// WebGL takes seconds to start without a graphics card, and remote desktops often lack it.
let hasWebGL;
const dots = (count) =>
  count > FEW_POINTS && (hasWebGL ??= !!document.createElement("canvas").getContext("webgl"))
    ? "scattergl"
    : "scatter";

const numbers = (value) => (value?.bdata ? unpack(value.bdata, TYPES[value.dtype]) : value);

export class Scatter {
  // `events` has hover(row, mouseEvent), click(row), select(rows), isolate(level) and zoom(range).
  constructor(events) {
    this.events = events;
    this.heading = element("header");
    this.plot = element("div", { className: "canvas" });
    this.root = element("section", { className: "scatter" }, this.heading, this.plot);
  }

  async show({ title, note, figure }, keepView) {
    this.heading.replaceChildren(
      element("b", {}, title),
      element("span", { className: "small" }, note),
    );
    this.heading.title =
      note && "Counted among each patch’s ten most similar patches from other patients.";
    const type = dots(numbers(figure.data[PATCHES].x).length);
    const traces = figure.data.map((trace) => ({
      ...trace,
      type: trace.type === "scattergl" ? type : trace.type,
      x: numbers(trace.x),
      y: numbers(trace.y),
    }));
    this.patches = traces[PATCHES];
    for (const trace of traces)
      trace.unselected = { marker: { opacity: trace.marker.opacity ?? 1 } };
    Object.assign(this.patches, {
      customdata: Array.from(numbers(this.patches.customdata)),
      hovertemplate: null,
      hoverinfo: "none",
      unselected: { marker: { opacity: 0.12 } },
    });
    const first = !this.plot.data;
    // Plotly keeps a zoom of the wheel by itself, but not a pan or a zoom from the address.
    const { xaxis, yaxis, uirevision } = this.plot.layout ?? {};
    const zoomed = uirevision === keepView && !xaxis.autorange ? { xaxis, yaxis } : {};
    await Plotly.react(
      this.plot,
      traces,
      { ...figure.layout, dragmode: "lasso", uirevision: keepView, ...zoomed },
      CONFIG,
    );
    if (first) this.#listen();
    this.#layMosaic();
  }

  destroy() {
    Plotly.purge(this.plot);
  }

  setDragMode(mode) {
    this.plot.classList.toggle("panning", mode === "pan");
  }

  reset() {
    Plotly.relayout(this.plot, { "xaxis.autorange": true, "yaxis.autorange": true });
  }

  zoomTo(range) {
    const [x, y] = [range.slice(0, 2), range.slice(2)];
    return Plotly.relayout(this.plot, { "xaxis.range": x, "yaxis.range": y });
  }

  // Light these rows and dim the rest; null lights all.
  light(rows) {
    const lit = new Set(rows);
    this.lit = rows && lit;
    if (this.pictureOf) this.#layMosaic();
    const places = rows && this.patches.customdata.flatMap((row, i) => (lit.has(row) ? [i] : []));
    return Plotly.restyle(this.plot, { selectedpoints: [places] }, [PATCHES]);
  }

  // `pictureOf(row)` gives the address of a patch's picture, if it has one; null draws dots.
  setMosaic(pictureOf) {
    this.pictureOf = pictureOf;
    this.#layMosaic();
  }

  // The plot as it is on screen, in vectors. WebGL traces would be saved as one bitmap.
  save(filename) {
    const drawn = this.plot.data.slice(this.cells ? PATCHES + 1 : 0);
    const data = drawn.map((trace) => ({ ...trace, type: "scatter" }));
    // Plotly reads a title as markup, and a font that the reader's machine lacks would be clipped.
    const text = [...this.heading.children].map((part) => part.innerHTML).join("<br>");
    const font = { ...this.plot.layout.font, family: "Arial, Helvetica, sans-serif" };
    const title = { text, x: 0.02, xanchor: "left", font: { size: 14 } };
    const margin = { l: 16, r: 16, t: 64, b: 16 };
    const layout = { ...this.plot.layout, selections: [], font, title, margin };
    // Without its points, the figure could not work out which part the pictures fill.
    if (this.cells) {
      for (const axis of ["xaxis", "yaxis"]) layout[axis] = { ...layout[axis], autorange: false };
    }
    return Plotly.downloadImage(
      { data, layout },
      { format: "svg", width: 900, height: 720, filename },
    );
  }

  #listen() {
    const { plot, events } = this;
    plot.addEventListener("mousedown", (event) => this.#pan(event), { capture: true });
    const rows = (points) => points.map((point) => point.customdata).filter(Number.isInteger);
    const hover = (row, event) => events.hover((this.hovered = row), event);
    plot.on("plotly_hover", ({ points, event }) => this.cells || hover(rows(points)[0], event));
    plot.on("plotly_unhover", () => this.cells || hover(undefined));
    // A picture stands for one patch, which need not be the point that is nearest to the pointer.
    plot.addEventListener("mousemove", (event) => {
      if (this.cells && !event.buttons) hover(this.#pictureAt(event), event);
    });
    plot.addEventListener("mouseleave", () => this.cells && hover(undefined));
    plot.on("plotly_click", ({ points, event }) => {
      const row = this.cells ? this.#pictureAt(event) : rows(points)[0];
      if (row !== undefined) events.click(row);
    });
    plot.on("plotly_legendclick", ({ data, curveNumber }) => {
      if (data[curveNumber].meta) events.isolate(data[curveNumber].meta[0]);
      return false;
    });
    plot.on("plotly_selected", (event) => {
      if (!event?.lassoPoints) return;
      // With the outline left on, Plotly would select by it again after every change.
      Plotly.relayout(plot, { selections: [] }).then(() => events.select(rows(event.points)));
    });
    plot.on("plotly_relayout", (change) => {
      const changed = (pattern) => Object.keys(change).some((name) => pattern.test(name));
      const { xaxis, yaxis } = plot.layout;
      if (changed(/axis/)) events.zoom(xaxis.autorange ? null : [...xaxis.range, ...yaxis.range]);
      if (this.pictureOf && changed(/axis|autosize/)) this.#layMosaic();
    });
  }

  #pictureAt({ clientX, clientY }) {
    const box = this.plot.querySelector(".nsewdrag").getBoundingClientRect();
    const { xaxis, yaxis } = this.plot.layout;
    const along = ({ range: [from, to] }, part) => from + part * (to - from);
    const x = along(xaxis, (clientX - box.left) / box.width);
    const y = along(yaxis, (box.bottom - clientY) / box.height);
    return this.cells.get(`${this.#middleOf(x, y)}`)?.row;
  }

  #middleOf(x, y) {
    return [x, y].map((value) => (Math.floor(value / this.side) + 0.5) * this.side);
  }

  // Plotly's own panning draws every point in every frame, which crawls without a graphics card.
  // This slides the picture that is there, and draws once, on release.
  #pan(start) {
    const { plot } = this;
    if (!plot.classList.contains("panning")) return;
    start.stopPropagation();
    const drag = new AbortController();
    const moved = ({ clientX, clientY }) => [clientX - start.clientX, clientY - start.clientY];
    const slide = (event) =>
      (plot.style.translate = moved(event)
        .map((n) => `${n}px`)
        .join(" "));
    const release = async (event) => {
      drag.abort();
      const [across, down] = moved(event);
      const { xaxis, yaxis } = plot.layout;
      const unit =
        (xaxis.range[1] - xaxis.range[0]) / plot.querySelector(".nsewdrag").getAttribute("width");
      if (!across && !down && this.hovered !== undefined) return this.events.click(this.hovered);
      await Plotly.relayout(plot, {
        "xaxis.range": xaxis.range.map((x) => x - across * unit),
        "yaxis.range": yaxis.range.map((y) => y + down * unit),
      });
      plot.style.translate = plot.style.pointerEvents = "";
    };
    const begin = () => ((plot.style.pointerEvents = "none"), this.events.hover(null));
    addEventListener("mousemove", begin, { signal: drag.signal, once: true });
    addEventListener("mousemove", slide, { signal: drag.signal });
    addEventListener("mouseup", release, { signal: drag.signal });
  }

  // One picture for each cell of a grid over the view: that of the point nearest to its middle.
  #layMosaic() {
    const { plot, pictureOf } = this;
    if (!pictureOf && !plot.layout.images?.length) return;
    const [[left, right], [bottom, top]] = [plot.layout.xaxis.range, plot.layout.yaxis.range];
    const side = (this.side = ((right - left) * TILE_PIXELS) / plot.clientWidth);
    const cells = new Map();
    this.patches.customdata.forEach((row, i) => {
      const [x, y] = [this.patches.x[i], this.patches.y[i]];
      if (x < left || x > right || y < bottom || y > top || !pictureOf?.(row)) return;
      const middle = this.#middleOf(x, y);
      const off = Math.hypot(x - middle[0], y - middle[1]);
      if (!(cells.get(`${middle}`)?.off < off)) cells.set(`${middle}`, { middle, off, row });
    });
    const images = [...cells.values()].map(({ middle: [x, y], row }) => ({
      ...{ x, y, xref: "x", yref: "y", xanchor: "center", yanchor: "middle", layer: "below" },
      ...{
        source: new URL(pictureOf(row), location.href).href,
        sizex: 0.96 * side,
        sizey: 0.96 * side,
        opacity: !this.lit || this.lit.has(row) ? 1 : 0.2,
      },
    }));
    plot.classList.toggle("mosaic", images.length > 0);
    this.cells = images.length ? cells : null;
    // Plotly reports a click only near a point, unless any distance will do.
    Plotly.relayout(plot, { images, hoverdistance: this.cells ? -1 : 20 });
  }
}
