// The viewer's finer map: its panel, the job that encodes shifted patches, and the cells so far.
import { cost, splitMap } from "./cells.js";

const POLL_MS = 300;
const STARTING = { active: true, text: "Starting", fraction: 0 };

export class Finer {
  offer = {}; // What the server says: { overlap, job, obstacle, answered }.
  #overlap;
  #loaded = {}; // { base, overlap, version, map }
  #job = {};
  #request = null; // The one that the server has yet to answer.
  #round = 0;

  constructor(viewer, signal) {
    Object.assign(this, { viewer, signal, button: viewer.$(".open-finer") });
    this.panel = viewer.$(".finer");
    this.$ = (selector) => this.panel.querySelector(selector);
    this.button.onclick = () => this.open(this.panel.hidden);
    this.$(".close").onclick = () => this.open(false);
    this.$(".working button").onclick = () => this.#send({});
    for (const button of this.panel.querySelectorAll("[data-overlap]")) {
      button.onclick = () => this.#choose(Number(button.dataset.overlap));
    }
    this.$("[data-scope=field]").onclick = () => this.#start(this.#field());
    this.$("[data-scope=slide]").onclick = () => this.#start(null);
    const onKey = ({ key }) => key === "Escape" && this.open(false);
    document.addEventListener("keydown", onKey, { signal });
  }

  update(offer) {
    if (offer.overlap !== this.offer.overlap) this.#overlap = offer.overlap;
    this.offer = offer;
  }

  // The cells to show in place of the viewer's own map, if there are any.
  get map() {
    return this.#current ? this.#loaded.map : null;
  }

  open(on) {
    if (on) this.viewer.label.close();
    this.panel.hidden = !on;
    this.button.ariaExpanded = on;
    this.render();
  }

  // Follow the slide's job, if it has one, and then fetch what it has made.
  async refresh() {
    const round = ++this.#round;
    const stale = () => round !== this.#round || this.signal.aborted;
    if (this.offer.answered === this.#request) this.#request = null;
    const usable = this.viewer.map?.final && !this.offer.obstacle;
    const job = usable ? await fetchJson(this.offer.job) : {};
    if (usable && !stale() && !(job?.active && this.#current)) await this.#load(stale);
    if (stale()) return;
    if (this.#job.active && job?.error) this.open(true);
    this.#job = this.#request ? this.#job : (job ?? this.#job);
    this.render();
    if (this.#job.active) setTimeout(() => stale() || this.refresh(), POLL_MS);
  }

  render() {
    const { $ } = this;
    const { active, text, fraction, error } = this.#job;
    const { obstacle } = this.offer;
    this.button.textContent = active ? `Refining ${Math.round(100 * fraction)}%` : "Finer map";
    if (this.panel.hidden) return;
    for (const button of this.panel.querySelectorAll("[data-overlap]")) {
      button.ariaPressed = Number(button.dataset.overlap) === this.#overlap;
    }
    const problem = obstacle || error;
    const className = obstacle ? "notice" : "notice error";
    Object.assign($(".notice"), { hidden: !problem, textContent: problem, className });
    $(".overlaps").hidden = Boolean(obstacle);
    $(".working").hidden = !active;
    $(".working span").textContent = text;
    $(".working i").style.width = `${100 * fraction}%`;
    const ready = this.#current && this.viewer.leader.ready;
    $(".scopes").hidden = Boolean(obstacle || active || !ready);
    if (!$(".scopes").hidden) this.#renderCosts();
  }

  renderBadge() {
    const { map } = this;
    const part = map && map.refined.size < this.viewer.map.count ? ", in part" : "";
    const textContent = map ? `${100 * this.#overlap}% overlap${part}` : "";
    Object.assign(this.viewer.$(".refined"), { hidden: !map, textContent });
  }

  get #current() {
    return this.#loaded.base === this.viewer.map && this.#loaded.overlap === this.#overlap;
  }

  #renderCosts() {
    const field = new Set(this.#field());
    const split = 1 / (1 - this.#overlap);
    for (const [scope, wanted] of Object.entries({
      field: (i) => field.has(i),
      slide: () => true,
    })) {
      const count = cost(this.viewer.map, split, wanted, this.map?.refined);
      const button = this.$(`[data-scope=${scope}]`);
      const about = `about ${Number(count.toPrecision(2)).toLocaleString("en")}`;
      const none = scope === "field" && !field.size ? "no tissue" : "nothing left to do";
      button.lastChild.textContent = count ? `${about} patch${count > 1 ? "es" : ""}` : none;
      button.disabled = !count;
    }
  }

  // The patches of which some part is on screen, at any rotation.
  #field() {
    const { map, leader } = this.viewer;
    return map.within(leader.field((map.size * leader.view().zoom) / 2));
  }

  #choose(overlap) {
    this.#overlap = overlap;
    this.viewer.send("overlap", overlap); // So that downloads are of the map on screen.
    this.viewer.set({ overlay: true });
    this.render();
    this.refresh();
  }

  #start(patches) {
    this.#job = STARTING;
    this.#send({ overlap: this.#overlap, patches });
    this.render();
  }

  #send(request) {
    this.#request = Date.now();
    this.viewer.send("finer", { ...request, slide: this.viewer.slide.url, number: this.#request });
  }

  async #load(stale) {
    const [base, overlap] = [this.viewer.map, this.#overlap];
    if (!overlap || !base?.final) return;
    const known = this.#current ? this.#loaded : { base, overlap, map: null };
    const query = new URLSearchParams({ overlap, version: known.version });
    const payload = await fetchJson(`${base.url}/map?${query}`);
    if (stale()) return;
    this.#loaded = known;
    if (!payload) return;
    this.#loaded = { base, overlap, version: payload.version, map: splitMap(base, payload) };
    this.viewer.set({});
  }
}

async function fetchJson(url) {
  const response = await fetch(url).catch(() => null);
  return response?.status === 200 ? response.json() : null;
}
