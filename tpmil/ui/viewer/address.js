// The viewer's part of the address: its field, its layers, and how they are drawn.
import { keepInAddress } from "../shared/address.js";

const NUMBERS = ["x", "y", "zoom", "rotation"];
export const LOOK = { overlay: true, opacity: 0.55, threshold: 0, smooth: true, only: -1 };

export function readAddress(slideKey) {
  const query = new URLSearchParams(location.search);
  if (query.get("slide") !== slideKey) return { view: {}, layers: [], look: {} };
  const numbers = NUMBERS.map((name) => [name, parseFloat(query.get(name))]);
  const usable = ([name, value]) => Number.isFinite(value) && (name !== "zoom" || value > 0);
  const given = query.get("look")?.split("_").map(Number) ?? [];
  const look = Object.entries(LOOK).map(([name, usual], i) => [name, usual.constructor(given[i])]);
  return {
    view: Object.fromEntries(numbers.filter(usable)),
    layers: query.get("layer")?.split(",").slice(0, 2) ?? [],
    look: Object.fromEntries(look.filter((_, i) => Number.isFinite(given[i]))),
  };
}

export function writeAddress(slideKey, { x, y, zoom, rotation }, layers, state) {
  if (new URLSearchParams(location.search).get("slide") !== slideKey) return; // It has moved on.
  const names = Object.keys(LOOK);
  const usual = names.every((name) => state[name] === LOOK[name]);
  const look = usual ? "" : names.map((name) => Number(state[name])).join("_");
  const rounded = { x: x.toFixed(), y: y.toFixed(), zoom: zoom.toPrecision(5), rotation };
  keepInAddress({ layer: layers.join(), ...rounded, look });
}
