// The small panels of the viewer, each built from a PatchMap.
import { dot, element, fact, small } from "../shared/dom.js";
import { times } from "../shared/units.js";

const MOST_ROWS = 6;
const named = (prototype) => element("span", {}, dot(prototype.colour), prototype.name);
export const css = ([r, g, b, a]) => `rgb(${r} ${g} ${b} / ${a / 255})`;

// A click on a prototype shows its patches alone. `only` is the one that is isolated, or -1.
export function legend(layer, only, isolate) {
  if (!layer) return [];
  const entries = layer.names.map((name, i) => {
    const entry = named({ name, colour: css(layer.colours[i]) });
    if (layer.key !== "prototypes") return entry;
    const onclick = () => isolate(only === i ? -1 : i);
    const className = only < 0 || only === i ? "" : "dimmed";
    return element("button", { onclick, className, title: "Show only this" }, entry);
  });
  if (entries.length)
    return [element("div", { className: "names" }, ...entries), small(layer.caption)];
  const stops = layer.colours.filter((_, i) => i % 15 === 0).map(css);
  const ticks = layer.ticks.map(([at, text]) =>
    element("span", { style: `left: ${100 * at}%; translate: ${-100 * at}%` }, text),
  );
  return [
    element("div", { className: "ramp", style: `background: linear-gradient(90deg, ${stops})` }),
    element("div", { className: "ticks" }, ...ticks),
    small(layer.caption),
  ];
}

export function glance(map, i) {
  const nearest = map.nearest(i);
  return [
    ...(map.attention ? [fact(`Attention ${times(map.attention[i])}`)] : []),
    ...(nearest ? [fact(named(nearest))] : []),
    ...(map.isRefined?.(i) ? [small("Mean of overlapping patches")] : []),
  ];
}

// `cell` is what the pointer was over, where that is a cell of a finer map.
export function patchCard(map, i, cell) {
  const [count, kind] = [map.prototypes.length, map.attention ? "prototype" : "pattern"];
  const distances = map.prototypes.map((prototype, p) => {
    const value = map.distances[i * count + p].toFixed(1);
    return fact(named(prototype), element(prototype === map.nearest(i) ? "b" : "span", {}, value));
  });
  const gaps = map.distances.subarray(i * count, (i + 1) * count);
  const closest = [...gaps.keys()].sort((a, b) => gaps[a] - gaps[b]).slice(0, MOST_ROWS);
  return [
    element("img", { src: `${map.url}/patches/${i}.jpg`, alt: "The chosen patch" }),
    ...(cell
      ? [element("h4", {}, "This square"), ...cell, element("h4", {}, "The whole patch")]
      : []),
    ...(map.attention ? [fact("Attention", element("b", {}, times(map.attention[i])))] : []),
    ...(count ? [element("h4", {}, `Distance to each ${kind}`)] : []),
    ...(count > MOST_ROWS ? closest.map((p) => distances[p]) : distances),
    ...(map.final ? [] : [small("Provisional: these values may be from a neighbouring patch.")]),
  ];
}

export function strip(map, onChoose) {
  const { title, marks, patches } = map.spots;
  const spots = patches.map((i, n) => {
    const spot = element(
      "button",
      {
        className: "spot",
        title: map.attention ? `Attention ${times(map.attention[i])}` : map.nearest(i).name,
        onclick: () => onChoose(i),
      },
      element("img", { src: `${map.url}/patches/${i}.jpg`, alt: `${title} ${n + 1}` }),
      element("b", {}, marks[n]),
    );
    spot.dataset.patch = i;
    if (map.nearest(i)) spot.style.borderBottomColor = map.nearest(i).colour;
    return spot;
  });
  const heading = element("h4", {}, title);
  return spots.length ? [element("section", {}, heading, element("div", {}, ...spots))] : [];
}
