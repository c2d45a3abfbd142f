// The layer that shows where the map and the outlines differ. It is fetched only while it is shown.
import { unpack } from "../shared/dom.js";
import { regions } from "./store.js";

export class Comparison {
  #asked;
  #loaded = {}; // { map, layer }

  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  // Its entry in the menu of layers, where the map has one and there are outlines to compare.
  offer(map) {
    const isCompared = ({ name }) => map.comparison.classes.includes(name);
    return map?.comparison && regions.list.some(isCompared) ? [map.comparison] : [];
  }

  // Until the new one arrives this is the last, or one that is blank.
  layer(map) {
    const asked = `${map.url} ${regions.list.map(({ shape, name }) => shape + name)}`;
    if (asked !== this.#asked) this.#fetch(map, (this.#asked = asked));
    if (this.#loaded.map !== map) {
      const blank = { levels: [], colours: [], ticks: [], names: [], caption: "Comparing…" };
      this.#loaded = { map, layer: { ...map.comparison, ...blank } };
    }
    return this.#loaded.layer;
  }

  async #fetch(map, asked) {
    const response = await fetch(`${map.url}/regions/comparison`).catch(() => null);
    const layer = response?.ok && (await response.json());
    if (!layer || asked !== this.#asked) return;
    this.#loaded = { map, layer: { ...layer, levels: unpack(layer.levels, Uint8Array) } };
    this.onLoad();
  }
}
