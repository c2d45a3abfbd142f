// The slide viewer. `state` holds all that the reader has set, and `render` shows it.
import { LOOK, readAddress, writeAddress } from "./address.js";
import { glance, legend, patchCard, regionCard, strip } from "./cards.js";
import { wireCommands } from "./commands.js";
import { decorate } from "./decorate.js";
import { changeDraft, draftOf } from "./drafts.js";
import { element } from "../shared/dom.js";
import { Finer } from "./finer.js";
import { Label } from "./label.js";
import { traceDrags } from "../shared/marks.js";
import { Pane } from "../shared/pane.js";
import { PatchMap } from "../shared/patch-map.js";

const BARE = { key: "none", title: "Slide alone" };
const HINTS = { ruler: "Drag across what you want to measure", region: "Drag around a region" };
const POLL_MS = 400;

export default class Viewer {
  static async create(root, send) {
    root.innerHTML = await (await fetch(new URL("viewer.html", import.meta.url))).text();
    root.className = "viewer";
    return new Viewer(root, send);
  }

  state = {
    layers: ["attention", "none"],
    split: false,
    ...LOOK,
    options: false,
    tool: null,
    ruler: null, // Its two ends.
    sketch: null, // The region being drawn.
    regions: [],
    chosen: null, // { patch, at } or { region }, by index.
  };
  map = null;
  panes = [];
  #ending = new AbortController();

  constructor(root, send) {
    Object.assign(this, { root, send });
    this.$ = (selector) => root.querySelector(selector);
    this.leader = this.#addPane();
    this.finer = new Finer(this, this.#ending.signal);
    this.label = new Label(this, this.#ending.signal);
    const { signal } = this.#ending;
    wireCommands(this, signal);
    addEventListener("draft", () => this.#showRegions(), { signal });
    addEventListener("address", () => this.slide && this.#follow(), { signal });
  }

  destroy() {
    this.#ending.abort();
    clearTimeout(this.polling);
    this.panes.forEach((pane) => pane.destroy());
  }

  async update({ slide, working, draft, regions, patch, caption, finer, label }) {
    Object.assign(this, { working, draft, savedRegions: regions });
    this.$(".caption").textContent = caption;
    if (slide.url !== this.slide?.url) this.opening = this.#open(slide);
    this.#showRegions();
    this.label.update(label);
    this.finer.update(finer);
    await this.opening;
    await this.#fetchMap();
    this.finer.refresh();
    if (patch !== null && patch < this.map?.count) this.#flyTo(patch);
  }

  set(change) {
    Object.assign(this.state, change);
    this.#render();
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
    const keys = this.map?.layers.map((layer) => layer.key) ?? [];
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

  get shown() {
    return this.panes.slice(0, this.state.split ? 2 : 1);
  }

  #flyTo(patch) {
    // Close enough to read the cells, with the patch's neighbours around it.
    const zoom = Math.min(280, this.leader.root.clientHeight / 1.6) / this.map.size;
    this.leader.go({ ...this.map.centre(patch), zoom });
    this.set({ chosen: { patch } });
  }

  // Until one is drawn or removed, those of the latest review stand.
  #showRegions() {
    const regions = draftOf(this.draft).regions ?? this.savedRegions;
    if (regions && `${regions}` !== `${this.state.regions}`) this.set({ regions, chosen: null });
  }

  async #open(slide) {
    const { view, layers, look } = readAddress(slide.key);
    // Another model or scale on the same slide: stay on the same field.
    const kept = slide.key === this.slide?.key && this.leader.ready ? this.leader.view(false) : {};
    Object.assign(this, { slide, map: null });
    // The keys belong to the slide now, and not to the list that it was chosen from.
    document.querySelector(".st-key-toolbar [aria-expanded=false]:focus")?.blur();
    this.root.dataset.slide = slide.key;
    this.$(".strips").replaceChildren();
    this.set({
      ...look,
      chosen: null,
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
    if (this.map?.final || this.#ending.signal.aborted) return;
    const { url } = this.slide;
    const response = await fetch(`${url}/map?version=${this.map?.version}`).catch(() => null);
    const payload = response?.status === 200 && (await response.json());
    if (url !== this.slide.url || this.map?.final) return;
    if (payload) {
      this.map = PatchMap.from(payload);
      this.finer.refresh();
      this.$(".strips").replaceChildren(...strip(this.map, url, (i) => this.#flyTo(i)));
      this.#render();
    }
    clearTimeout(this.polling);
    if (this.working) this.polling = setTimeout(() => this.#fetchMap(), POLL_MS);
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
      ({ quick, position }) => quick && this.#click(pane, position),
    );
    pane.osd.addHandler("viewport-change", () => pane === this.leader && this.#follow());
    traceDrags(
      pane,
      () => this.state.tool,
      (path, finished) => this.#trace(path, finished),
    );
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
      if (this.#ending.signal.aborted || !this.leader.ready) return;
      const layers = this.state.layers.slice(0, this.shown.length);
      writeAddress(this.slide.key, this.leader.view(false), layers, this.state);
      this.finer.render();
    }, 200);
  }

  #hover(pane, event) {
    const [tooltip, box] = [this.$(".tooltip"), pane.root.getBoundingClientRect()];
    const position = { x: event.clientX - box.left, y: event.clientY - box.top };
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

  #click(pane, position) {
    if (this.state.tool) return;
    const onTag = ([[x, y]]) => pane.toScreen({ x, y }).distanceTo(position) < 32;
    const region = this.state.regions.findIndex(onTag);
    const at = pane.toSlide(position);
    const patch = this.map?.at(at) ?? -1;
    this.set({ chosen: region >= 0 ? { region } : patch >= 0 ? { patch, at } : null });
  }

  #trace(path, finished) {
    const { tool, regions } = this.state;
    if (tool === "ruler") this.set({ ruler: [path[0], path.at(-1)], tool: finished ? null : tool });
    else if (!finished || path.length < 3) this.set({ sketch: finished ? null : path });
    else this.#keepRegions([...regions, path], { region: regions.length });
  }

  #findSimilar(patch) {
    if (document.fullscreenElement) document.exitFullscreen(); // The answer is a dialog of the page.
    this.send("patch", { action: "similar", slide: this.slide.key, patch });
  }

  #keepRegions(regions, chosen) {
    this.set({ regions, chosen, sketch: null, tool: null });
    changeDraft(this.draft, { regions });
  }

  #render() {
    const { state, map, $ } = this;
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
    Object.assign($(".hint"), { hidden: !tool, textContent: HINTS[tool] });
    $(".provisional").hidden = !map || map.final;
    $(".synthetic").hidden = !this.slide.synthetic;
    for (const spot of this.root.querySelectorAll(".spot")) {
      spot.ariaPressed = Number(spot.dataset.patch) === state.chosen?.patch;
    }
    this.#renderCard();
    this.finer.renderBadge();
    this.shown.forEach((pane, i) => this.#renderPane(pane, state.layers[i]));
    this.#follow();
  }

  #renderPane(pane, key) {
    const map = this.finer.map ?? this.map;
    const { overlay, opacity, threshold, smooth, only } = this.state;
    // A model without prototypes lacks some layers that the last one had.
    const layer = key === BARE.key ? undefined : (map?.layer(key) ?? map?.layers[0]);
    const look = `${layer?.key} ${threshold} ${smooth} ${only}`;
    if (pane.painted?.map !== map || pane.painted?.look !== look) {
      const alone = layer?.key === "prototypes" && only < layer.names.length ? only : -1;
      const keep = (i) =>
        layer.key === "tissue" ||
        ((!threshold || map.strength(layer, i) >= threshold) && (alone < 0 || layer.levels[i] === alone));
      pane.painted = { map, look, layer, picture: layer && map.paint(layer, keep, smooth) };
      const box = pane.root.querySelector(".legend");
      const [select, body] = [pane.menu, box.lastElementChild];
      const titles = [...(map?.layers ?? []), BARE].map((each) => [each.title, each.key]);
      // Rebuilding the list would close it under a reader who has it open.
      if (select.titles !== `${titles}`)
        select.replaceChildren(...titles.map((t) => new Option(...t)));
      Object.assign(select, { titles: `${titles}`, value: layer?.key ?? BARE.key });
      body.replaceChildren(...legend(layer, alone, (only) => this.set({ only })));
      select.disabled = !map;
      box.hidden = !layer && !box.contains(select);
    }
    pane.overlay =
      overlay && layer ? { map, picture: pane.painted.picture, opacity, smooth } : null;
    pane.draw();
  }

  #renderCard() {
    const { chosen, regions } = this.state;
    const card = this.$(".card");
    card.hidden = !chosen;
    if (!chosen || (card.shown?.chosen === chosen && card.shown.map === this.map)) return;
    card.shown = { chosen, map: this.map };
    const [heading, body] = [card.querySelector("header b"), card.lastElementChild];
    if ("patch" in chosen) {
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
      body.replaceChildren(...patchCard(this.map, chosen.patch, this.slide.url, cell), similar);
    } else {
      const onclick = () => this.#keepRegions(regions.toSpliced(chosen.region, 1), null);
      const remove = element("button", { className: "link", onclick }, "Remove this region");
      heading.textContent = `Region ${chosen.region + 1}`;
      body.replaceChildren(...regionCard(this.map, regions[chosen.region]), remove);
    }
  }
}
