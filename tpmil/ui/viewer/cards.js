// The small panels of the viewer, each built from a PatchMap.
import { dot, element } from "../shared/dom.js";
import { area, percent, times } from "../shared/units.js";

const small = (text) => element("p", { className: "small" }, text);
const line = (...cells) => element("div", { className: "fact" }, ...cells);
const named = (prototype) => element("span", {}, dot(prototype.colour), prototype.name);
const css = ([r, g, b, a]) => `rgb(${r} ${g} ${b} / ${a / 255})`;

export function legend(layer) {
  if (!layer) return [];
  const entries = layer.names.map((name, i) => named({ name, colour: css(layer.colours[i]) }));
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
    line(`Attention ${times(map.attention[i])}`),
    ...(nearest ? [line(named(nearest))] : []),
    ...(map.isRefined?.(i) ? [small("Mean of overlapping patches")] : []),
  ];
}

export function patchCard(map, i, url) {
  const count = map.prototypes.length;
  const distances = map.prototypes.map((prototype, p) => {
    const value = map.distances[i * count + p].toFixed(1);
    return line(named(prototype), element(prototype === map.nearest(i) ? "b" : "span", {}, value));
  });
  return [
    element("img", { src: `${url}/patches/${i}.jpg`, alt: "The chosen patch" }),
    line("Attention", element("b", {}, times(map.attention[i]))),
    ...(count ? [element("h4", {}, "Distance to each prototype"), ...distances] : []),
    ...(map.final ? [] : [small("Provisional: these may be a neighbour's values.")]),
  ];
}

export function regionCard(map, polygon) {
  const patches = map?.within(polygon) ?? [];
  if (!patches.length) return [small("No analysed tissue lies in this region.")];
  const share = patches.reduce((sum, i) => sum + map.attention[i], 0) / map.count;
  const covered = (some) => some.reduce((sum, i) => sum + map.areas[i], 0);
  const rows = map.prototypes.map((prototype) => {
    const own = covered(patches.filter((i) => map.nearest(i) === prototype));
    const text = `${area(own, map.patchArea)} · ${percent(own / covered(patches))}`;
    return line(named(prototype), element("b", {}, text));
  });
  return [
    line("Analysed tissue", element("b", {}, area(covered(patches), map.patchArea))),
    line("Share of attention", element("b", {}, percent(share))),
    ...(rows.length ? [element("h4", {}, "What it resembles"), ...rows, small(map.caveat)] : []),
  ];
}

export function strips(map, url, onChoose) {
  return map.strips.map(({ title, numbered, patches }) => {
    const spots = patches.map((i, n) => {
      const spot = element(
        "button",
        {
          className: "spot",
          title: `Attention ${times(map.attention[i])}`,
          onclick: () => onChoose(i),
        },
        element("img", { src: `${url}/patches/${i}.jpg`, alt: `${title} ${n + 1}` }),
        ...(numbered ? [element("b", {}, n + 1)] : []),
      );
      spot.dataset.patch = i;
      if (map.nearest(i)) spot.style.borderBottomColor = map.nearest(i).colour;
      return spot;
    });
    return element("section", {}, element("h4", { title }, title), element("div", {}, ...spots));
  });
}
