// A region's card: whose it is, its class, and its figures, which the server works out.
import { dot, element, fact, small } from "../shared/dom.js";
import { classPicker } from "./class-picker.js";
import { regions } from "./store.js";

export class RegionCard {
  #figures = element("div", { className: "region-figures" });
  #origin = small("");
  #fixed = element("p", { className: "fixed-class" });
  #asked;

  constructor(onEditOutline) {
    const number = () => regions.chosen.number;
    const link = (text, onclick) => element("button", { className: "link", onclick }, text);
    this.picker = classPicker("Class of this region", (name) =>
      regions.change({ action: "edit", number: number(), name }),
    );
    this.edit = link("Edit outline", onEditOutline);
    const remove = link("Delete", () => regions.remove([number()]));
    const actions = element("div", { className: "actions" }, this.edit, remove);
    this.root = element("div", { className: "region-card" }, this.picker, this.#fixed);
    this.root.append(this.#origin, actions, this.#figures);
  }

  // The figures are fetched again whenever the region or the slide's result has changed.
  show(region, map) {
    const { isMine } = region;
    this.picker.show(region.name);
    this.picker.hidden = this.edit.hidden = !isMine;
    this.#fixed.hidden = isMine;
    this.#fixed.replaceChildren(dot(regions.colourOf(region.name)), region.title);
    this.#origin.textContent = originOf(region);
    const url = `${regions.url}/regions/${region.number}`;
    const asked = `${url} ${region.shape} ${region.name} ${map?.final && map.url}`;
    if (asked === this.#asked) return;
    if (!this.#asked?.includes(`/regions/${region.number} `)) this.#figures.replaceChildren();
    this.#fetch(url, (this.#asked = asked));
  }

  async #fetch(url, asked) {
    this.#figures.ariaBusy = true;
    const response = await fetch(url).catch(() => null);
    const sections = response?.ok
      ? await response.json()
      : [{ note: "Its figures could not be loaded." }];
    if (asked !== this.#asked) return;
    const parts = sections.flatMap(({ heading, rows = [], note }) => [
      ...(heading ? [element("h4", {}, heading)] : []),
      ...rows.map(({ name, colour, text }) =>
        fact(element("span", {}, colour ? dot(colour) : "", name), element("b", {}, text)),
      ),
      ...(note ? [small(note)] : []),
    ]);
    this.#figures.replaceChildren(...parts);
    this.#figures.ariaBusy = false;
  }
}

export function originOf({ author, time }) {
  return `${author || "Not named"} · ${time}`;
}
