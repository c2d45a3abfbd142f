// The slide viewer. `state` holds all that the reader has set, and `render` shows it.
import { LOOK, readAddress, writeAddress } from "./address.js";
import { glance, patchCard, strip } from "./cards.js";
import { wireCommands } from "./commands.js";
import { decorate } from "./decorate.js";
import { element } from "../shared/dom.js";
import { Finer } from "./finer.js";
import { Label } from "./label.js";
import { traceDrags } from "../shared/marks.js";
import { BARE, paintPane } from "./painting.js";
import { Pane } from "../shared/pane.js";
import { PatchMap } from "../shared/patch-map.js";
import { RegionCard } from "../regions/card.js";
import { Comparison } from "../regions/comparison.js";
import { Drawing } from "../regions/drawing.js";
import { boxOf, regionAt } from "../regions/outlines.js";
import { regions, rerunWhenSaved } from "../regions/store.js";

const POLL_MS = 400;

export default class Viewer {
  static hasMarkup = true;

  state = {
    layers: ["attention", "none"],
    split: false,
    ...LOOK,
    options: false,
    tool: null,
    ruler: null, // Its two ends.
    chosen: null, // { patch, at }. A region that is chosen takes its place.
  };
  map = null;
  panes = [];

  constructor(root, send, signal) {
    Object.assign(this, { root, send, signal });
    root.className = "viewer";
    this.$ = (selector) => root.querySelector(selector);
    this.drawing = new Drawing(this, signal);
    this.leader = this.#addPane();
    this.finer = new Finer(this, signal);
    this.label = new Label(this, signal);
    this.comparison = new Comparison(() => this.#render());
    this.regionCard = new RegionCard(() => this.drawing.editOutline());
    wireCommands(this, signal);
    rerunWhenSaved(send, signal);
    regions.addEventListener("change", () => this.slide && this.#render(), { signal });
    regions.addEventListener("visit", () => this.#visit(regions.chosen), { signal });
    addEventListener("address", () => this.slide && this.#follow(), { signal });
    signal.addEventListener("abort", () => this.panes.forEach((pane) => pane.destroy()));
  }

  async update({ slide, working, regions: offer, patch, caption, finer, label }) {
    this.working = working;
    this.$(".caption").textContent = caption;
    // An Ignore region or another model brings a new map, and the tissue stays as it is.
    if (slide.picture !== this.slide?.picture) this.opening = this.#open(slide);
    else if (slide.model !== this.slide.model) this.#useMap(null);
    this.slide = slide;
    regions.open(offer);
    this.label.update(label);
    this.finer.update(finer);
    await this.opening;
    await this.#fetchMap();
    this.finer.refresh();
    if (patch !== null && patch < this.map?.count) this.#flyTo(patch);
  }

  set(change) {
    Object.assign(this.state, change);
    if (change.chosen) regions.choose(null);
    else this.#render();
  }

  get layers() {
    return [...(this.map?.layers ?? []), ...this.comparison.offer(this.map)];
  }

  fit() {
    this.leader.go({ rotation: 0 }, true);
    this.leader.osd.viewport.goHome();
  }

  async split(on) {
    const [first] = this.panes;
    this.leader = first;
    this.set({ split: on });
    first.resize();
    if (on && !this.panes[1]) await this.#addPane().open(this.slide);
    this.panes[1]?.resize();
    this.#render();
  }

  nextLayer() {
    const keys = this.layers.map((layer) => layer.key);
    const [first, second] = this.state.layers;
    const shown = first === BARE.key ? -1 : Math.max(keys.indexOf(first), 0);
    const next = keys[(shown + 1) % keys.length];
    if (next) this.set({ layers: [next, second], overlay: true });
  }

  stepHotspot(by) {
    const spots = this.map?.spots.patches ?? [];
    const now = spots.indexOf(this.state.chosen?.patch);
    if (spots.length) this.#flyTo(spots.at((now < 0 ? Math.min(by, 0) : now + by) % spots.length));
  }

  stepRegion(by) {
    const { list, chosen } = regions;
    const now = list.indexOf(chosen);
    if (list.length) this.#visit(list.at((now < 0 ? Math.min(by, 0) : now + by) % list.length));
  }

  get shown() {
    return this.panes.slice(0, this.state.split ? 2 : 1);
  }

  #flyTo(patch) {
    // Close enough to read the cells, with the patch's neighbours around it.
    const zoom = Math.min(280, this.leader.root.clientHeight / 1.6) / this.map.size;
    this.leader.go({ ...this.map.centre(patch), zoom });
    this.set({ chosen: { patch } });
  }

  // The whole region, with some of its surroundings.
  #visit({ number, rings }) {
    regions.choose(number);
    if (!this.leader.ready) return;
    const { centre, sides } = boxOf(rings);
    const { clientWidth, clientHeight } = this.leader.root;
    const zoom = Math.min(1, 0.6 * Math.min(clientWidth / sides[0], clientHeight / sides[1]));
    this.leader.go({ ...centre, zoom });
  }

  async #open(slide) {
    const { view, layers, look } = readAddress(slide.key);
    // Another scale on the same slide: stay on the same field.
    const kept = slide.key === this.slide?.key && this.leader.ready ? this.leader.view(false) : {};
    this.slide = slide;
    this.#useMap(null);
    // The keys belong to the slide now, and not to the list that it was chosen from.
    document.querySelector(".st-key-toolbar [aria-expanded=false]:focus")?.blur();
    this.root.dataset.slide = slide.key;
    this.set({
      ...look,
      ruler: null,
      layers: [0, 1].map((i) => layers[i] ?? this.state.layers[i]),
    });
    await Promise.all(this.panes.map((pane) => pane.open(slide)));
    this.leader.go({ rotation: 0 }, true);
    this.leader.osd.viewport.goHome(true);
    this.leader.go({ ...kept, ...view }, true);
    await this.split(layers.length ? layers.length > 1 : this.state.split);
  }

  async #fetchMap() {
    clearTimeout(this.polling);
    const { url } = this.slide;
    const own = () => (this.map?.url === url ? this.map : null);
    if (own()?.final || this.signal.aborted) return;
    const response = await fetch(`${url}/map?version=${own()?.version}`).catch(() => null);
    const payload = response?.status === 200 && (await response.json());
    if (url !== this.slide.url || own()?.final) return;
    // The map from before a correction stays only while its replacement is on the way.
    if (payload) this.#useMap(PatchMap.from({ ...payload, url }));
    else if (this.map && !own() && !this.working) this.#useMap(null);
    clearTimeout(this.polling);
    if (this.working) this.polling = setTimeout(() => this.#fetchMap(), POLL_MS);
  }

  #useMap(map) {
    if (map?.url !== this.map?.url) this.state.chosen = null; // Its patches have other numbers.
    this.map = map;
    if (map) this.finer.refresh();
    this.$(".strips").replaceChildren(...(map ? strip(map, (i) => this.#flyTo(i)) : []));
    this.#render();
  }

  #addPane() {
    const index = this.panes.length;
    const root = this.root.querySelectorAll(".pane")[index];
    const pane = new Pane(root, (context) => decorate(context, pane, this));
    this.panes.push(pane);
    pane.menu = this.root.querySelectorAll("select")[index];
    pane.menu.onchange = ({ target }) => {
      this.set({ layers: this.state.layers.with(index, target.value), overlay: true });
      target.blur(); // Or the next key would pick another layer.
    };
    root.onpointerenter = () => pane.ready && (this.leader = pane);
    root.onpointerleave = () => (this.$(".tooltip").hidden = true);
    root.onpointermove = (event) => this.#hover(pane, event);
    pane.osd.addHandler(
      "canvas-click",
      ({ quick, position }) => quick && this.click(pane, position),
    );
    pane.osd.addHandler("viewport-change", () => pane === this.leader && this.#follow());
    traceDrags(
      pane,
      () => this.state.tool === "ruler",
      (path, done) => this.set({ ruler: [path[0], path.at(-1)], tool: done ? null : "ruler" }),
    );
    this.drawing.attach(pane);
    return pane;
  }

  #follow() {
    if (!this.leader.ready) return;
    const { power } = this.leader;
    const view = this.leader.view();
    for (const pane of this.shown) if (pane !== this.leader && pane.ready) pane.go(view, true);
    const angle = ((Math.round(view.rotation) % 360) + 360) % 360;
    const parts = [power && `${Number(power.toPrecision(2))}×`, angle && `${angle}°`];
    this.$(".power").textContent = parts.filter(Boolean).join(" · ") || "No scale";
    for (const button of this.root.querySelectorAll("[data-power]")) {
      button.ariaPressed = Math.abs(power / button.dataset.power - 1) < 0.02;
      button.disabled = !power;
    }
    clearTimeout(this.addressing);
    this.addressing = setTimeout(() => {
      if (this.signal.aborted || !this.leader.ready) return;
      const layers = this.state.layers.slice(0, this.shown.length);
      writeAddress(this.slide.key, this.leader.view(false), layers, this.state);
      this.finer.render();
    }, 200);
  }

  #hover(pane, event) {
    const [tooltip, box] = [this.$(".tooltip"), pane.root.getBoundingClientRect()];
    const position = pane.positionOf(event);
    const map = this.finer.map ?? this.map;
    const free = map && pane.ready && !event.buttons && !this.state.tool;
    const over = free && event.target.closest(".openseadragon-canvas");
    const patch = over ? map.at(pane.toSlide(position)) : -1;
    tooltip.hidden = patch < 0;
    if (patch < 0) return;
    tooltip.replaceChildren(...glance(map, patch));
    const left = Math.min(position.x + 16, box.width - tooltip.offsetWidth - 4);
    const top = Math.min(position.y + 18, box.height - tooltip.offsetHeight - 4);
    tooltip.style.translate = `${pane.root.offsetLeft + left}px ${top}px`;
  }

  click(pane, position) {
    if (this.state.tool) return this.drawing.click(pane, position);
    const at = pane.toSlide(position);
    const patch = this.map?.at(at) ?? -1;
    const region = regionAt(pane, position, patch < 0);
    this.state.chosen = region || patch < 0 ? null : { patch, at };
    regions.choose(region?.number);
  }

  #findSimilar(patch) {
    if (document.fullscreenElement) document.exitFullscreen(); // The answer is a dialog of the page.
    this.send("patch", { action: "similar", slide: this.slide.key, patch });
  }

  #render() {
    const { state, map, $ } = this;
    if (regions.chosen) state.chosen = null;
    this.drawing.render();
    const { overlay, split, smooth, tool, options } = state;
    const pressed = {
      overlay,
      split,
      smooth,
      options,
      blocks: !smooth,
      ruler: tool === "ruler",
      region: tool === "region",
    };
    for (const [name, on] of Object.entries(pressed)) $(`[data-do=${name}]`).ariaPressed = on;
    $(".pane + .pane").hidden = !split;
    $(".options").hidden = !options;
    $("[name=opacity]").value = 100 * state.opacity;
    $("[name=threshold]").value = state.threshold;
    $(".panes").classList.toggle("tracing", Boolean(tool));
    $(".hint").hidden = tool !== "ruler";
    const isOld = map && map.url !== this.slide.url;
    $(".provisional").hidden = !map || (map.final && !isOld);
    $(".provisional").textContent = isOld ? "Updating the map" : "Provisional map";
    $(".synthetic").hidden = !this.slide.synthetic;
    for (const spot of this.root.querySelectorAll(".spot")) {
      spot.ariaPressed = Number(spot.dataset.patch) === state.chosen?.patch;
    }
    this.#renderCard();
    this.finer.renderBadge();
    this.shown.forEach((pane, i) => paintPane(pane, state.layers[i], this));
    this.#follow();
  }

  #renderCard() {
    const [{ chosen }, region, card] = [this.state, regions.chosen, this.$(".card")];
    const [heading, body] = [card.querySelector("header b"), card.lastElementChild];
    card.hidden = !chosen && !region;
    if (region) {
      heading.textContent = `Region ${region.number}`;
      if (!body.contains(this.regionCard.root)) body.replaceChildren(this.regionCard.root);
      this.regionCard.show(region, this.map);
    }
    if (!chosen || (card.shown?.chosen === chosen && card.shown.map === this.map)) return;
    card.shown = { chosen, map: this.map };
    const spot = this.map.spots.patches.indexOf(chosen.patch);
    const name = this.map.attention
      ? `Hotspot ${spot + 1}`
      : `Typical of ${this.map.nearest(chosen.patch).name}`;
    heading.textContent = spot < 0 ? "Patch" : name;
    const onclick = () => this.#findSimilar(chosen.patch);
    const similar = element(
      "button",
      { className: "link", onclick, hidden: !this.map.final },
      "Find similar",
    );
    const cells = this.finer.map;
    const index = chosen.at && cells ? cells.at(chosen.at) : -1;
    const cell = index >= 0 && cells.isRefined(index) && glance(cells, index);
    body.replaceChildren(...patchCard(this.map, chosen.patch, cell), similar);
  }
}
