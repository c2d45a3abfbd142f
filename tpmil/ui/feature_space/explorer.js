// The feature space: one plot or two, a slide and a gallery, all showing one selection of points.
import { keepInAddress } from "../shared/address.js";
import { element, unpack } from "../shared/dom.js";
import { tile } from "../shared/gallery.js";
import { LitSlide } from "./lit-slide.js";
import { Scatter } from "./scatter.js";
import { times } from "../shared/units.js";

const GALLERY = 60;

export default class Explorer {
  static hasMarkup = true;

  scatters = [];
  selection = null; // Rows, or null for none.
  drag = "lasso";
  mosaic = new URLSearchParams(location.search).get("draw") === "pictures";

  constructor(root, send, signal) {
    Object.assign(this, { root, send });
    root.className = "viewer explorer";
    this.$ = (selector) => root.querySelector(selector);
    this.list = this.$("select");
    this.list.onchange = () => this.#lightSlide();
    this.slide = new LitSlide(this.$(".pane"), (patches) => this.#selectPatches(patches));
    this.$(".toolbar").onclick = ({ target }) => this.#press(target.dataset);
    signal.onabort = () => [...this.scatters, this.slide.pane].forEach((part) => part.destroy());
  }

  // One at a time, because Plotly takes a while to draw.
  update(data) {
    this.$(".meanwhile").hidden = !data.umapIsComing;
    this.drawing = Promise.allSettled([this.drawing]).then(() => this.#show(data));
  }

  async #show(data) {
    const look = JSON.stringify(data.look);
    if (look === this.look) return;
    const [fresh, moved] = [data.sample !== this.sample, data.places !== this.places];
    Object.assign(this, {
      look,
      sample: data.sample,
      places: data.places,
      provisional: data.provisional,
      slides: data.slides,
      prototypes: data.prototypes,
    });
    this.root.ariaBusy = true;
    this.levels = unpack(data.levels, Int32Array);
    Object.assign(this.root.dataset, { sample: data.sample, provisional: data.provisional });
    this.slideOf = unpack(data.slideOf, Int32Array);
    this.patchOf = unpack(data.patchOf, Int32Array);
    this.attention = data.attention && unpack(data.attention, Float32Array);
    this.nearest = unpack(data.nearest, Uint8Array);
    this.pictures = this.slides.some((slide) => slide.url);
    this.$(".pane").hidden = !this.pictures || data.plots.length > 1;
    while (this.scatters.length > data.plots.length) {
      this.scatters.at(-1).destroy();
      this.scatters.pop().root.remove();
    }
    while (this.scatters.length < data.plots.length) this.#addScatter();
    this.slide.pane.resize();
    await Promise.all(data.plots.map((plot, i) => this.scatters[i].show(plot, data.places)));
    dispatchEvent(new Event("resize")); // Plotly fits its plots to their new widths.
    this.#press({});
    if (moved) await this.#restoreRange();
    this.#light(fresh ? data.selection : this.selection);
    this.root.ariaBusy = false;
  }

  #addScatter() {
    const scatter = new Scatter({
      hover: (row, event) => this.#hover(row, event),
      click: (row) =>
        this.send("patch", {
          action: "open",
          slide: this.#spot(row).key,
          patch: this.patchOf[row],
        }),
      select: (rows) => this.#select(rows.length ? rows : null),
      isolate: (level) => this.#isolate(level),
      zoom: (range) => scatter === this.scatters[0] && this.#keepRange(range),
    });
    scatter.pictureOf = this.#pictureOf;
    this.$("aside").before(scatter.root);
    this.scatters.push(scatter);
  }

  // A range belongs to one layout, so the address names that too.
  #keepRange(range) {
    if (this.root.ariaBusy === "true") return;
    const numbers = range?.map((value) => value.toPrecision(5));
    keepInAddress({ range: range ? [this.places.slice(0, 6), ...numbers].join("_") : "" });
  }

  #restoreRange() {
    const [places, ...numbers] =
      new URLSearchParams(location.search).get("range")?.split("_") ?? [];
    const range = numbers.map(Number).filter(Number.isFinite);
    if (range.length === 4 && this.places.startsWith(places)) return this.scatters[0].zoomTo(range);
  }

  // A click on a name in the legend selects its patches, and a second click lets them go.
  #isolate(level) {
    const rows = [...this.levels.keys()].filter((row) => this.levels[row] === level);
    this.#select(rows.length && `${rows}` !== `${this.selection}` ? rows : null);
  }

  get #pictureOf() {
    return this.mosaic ? (row) => this.#picture(row) : null;
  }

  #spot(row) {
    return { ...this.slides[this.slideOf[row]], patch: this.patchOf[row] };
  }

  #picture(row) {
    const { url } = this.slides[this.slideOf[row]];
    return url && `${url}/patches/${this.patchOf[row]}.jpg`;
  }

  #press({ drag, mosaic, do: command }) {
    if (drag) this.drag = drag;
    if (mosaic !== undefined) {
      this.mosaic = Boolean(mosaic);
      keepInAddress({ draw: this.mosaic ? "pictures" : "" });
    }
    this.slide.drawing = this.drag === "lasso";
    const kind = this.provisional ? "pca" : "umap";
    this.scatters.forEach((scatter, i) => {
      scatter.setDragMode(this.drag);
      if (mosaic !== undefined) scatter.setMosaic(this.#pictureOf);
      if (command === "reset") scatter.reset();
      if (command === "save") scatter.save(i ? `${kind}-beside` : kind);
    });
    if (command === "reset") this.#select(null);
    for (const button of this.root.querySelectorAll(".group button")) {
      const { dataset } = button;
      button.ariaPressed = dataset.drag
        ? dataset.drag === this.drag
        : Boolean(dataset.mosaic) === this.mosaic;
    }
    this.$("[data-mosaic=on]").disabled = !this.pictures;
    this.$(".panes").classList.toggle("tracing", this.slide.drawing);
  }

  #hover(row, event) {
    const tooltip = this.$(".tooltip");
    tooltip.hidden = !Number.isInteger(row);
    if (tooltip.hidden) return;
    const lines = [
      this.attention ? `Attention ${times(this.attention[row])}` : "",
      this.prototypes[this.nearest[row]] ?? "",
    ];
    tooltip.replaceChildren(
      ...(this.#picture(row) ? [element("img", { src: this.#picture(row), alt: "" })] : []),
      element("b", {}, this.#spot(row).name),
      ...lines.map((text) => element("div", {}, text)),
    );
    const box = this.$(".panes").getBoundingClientRect();
    const top = Math.min(event.clientY - box.top + 14, box.height - tooltip.offsetHeight - 4);
    const x = event.clientX - box.left;
    const left = x + tooltip.offsetWidth + 20 < box.width ? x + 16 : x - tooltip.offsetWidth - 16;
    tooltip.style.translate = `${left}px ${top}px`;
  }

  #selectPatches(patches) {
    const [wanted, slide] = [new Set(patches), Number(this.list.value)];
    const rows = [...this.slideOf.keys()].filter(
      (row) => this.slideOf[row] === slide && wanted.has(this.patchOf[row]),
    );
    this.#select(rows.length ? rows : null);
  }

  // The server keeps the selection, for the address and for the table.
  #select(rows) {
    this.#light(rows);
    this.send("select", { sample: this.sample, count: this.slideOf.length, rows });
  }

  #light(rows) {
    // Restyling many points is slow, so it is skipped when nothing is lit or was.
    if (rows || this.selection) this.scatters.forEach((scatter) => scatter.light(rows));
    this.selection = rows;
    this.#hover(null);
    const counts = new Map();
    for (const row of rows ?? this.slideOf.keys()) {
      counts.set(this.slideOf[row], (counts.get(this.slideOf[row]) ?? 0) + 1);
    }
    const options = [...counts]
      .sort((a, b) => (rows ? b[1] - a[1] : 0))
      .map(([slide, count]) => {
        const { name } = this.slides[slide];
        return new Option(
          rows ? `${name} (${count})` : name,
          slide,
          false,
          !rows && `${slide}` === this.list.value,
        );
      });
    this.list.replaceChildren(...options);
    this.#lightSlide();

    const count = Math.min(GALLERY, rows?.length ?? 0);
    const shown = Array.from(
      { length: count },
      (_, i) => rows[Math.floor((i * rows.length) / count)],
    );
    this.$(".gallery").replaceChildren(...shown.map((row) => tile(this.#spot(row), this.send)));
    const invitation = `Lasso some points${this.$(".pane").hidden ? "" : ", or draw on the slide"}`;
    const tally =
      rows &&
      `${rows.length.toLocaleString("en")} selected${count < rows.length ? `, ${count} shown` : ""}`;
    this.$("footer h4").textContent = tally ?? invitation;
  }

  #lightSlide() {
    if (this.$(".pane").hidden) return;
    const slide = Number(this.list.value);
    const rows = this.selection?.filter((row) => this.slideOf[row] === slide);
    this.slide.show(
      this.slides[slide].url,
      rows?.map((row) => this.patchOf[row]),
    );
  }
}
